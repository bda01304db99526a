"""The process behind a `harness.Loop`: reads a number of seconds, answers with a rate.

It runs in peers' environments too, so it needs the standard library only.
"""

import json
import os
import pkgutil
import sys
import time


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a peer prints stays out of the answers
    step, work = pkgutil.resolve_name(sys.argv[1])(**json.loads(sys.argv[2]))
    step()
    for seconds in map(float, sys.stdin):
        calls, elapsed, start = 0, 0.0, time.perf_counter()
        while elapsed < seconds:
            step()
            calls += 1
            elapsed = time.perf_counter() - start
        print(calls * work / elapsed, file=answers, flush=True)


if __name__ == "__main__":
    main()
