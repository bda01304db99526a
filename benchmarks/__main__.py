"""Prints one Markdown table from the modules of this folder that define `rows()`."""

import argparse
import sys
import traceback
from importlib import import_module
from pathlib import Path

HEADINGS = ["Work", "Teamfold", "Beside", "Result", "Target", "Met"]


def main() -> int:
    sources = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    known = [source.stem for source in sources if "\ndef rows(" in source.read_text()]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    names = parser.parse_args().names or known
    if unknown := sorted(set(names) - set(known)):
        parser.error(f"no benchmark {unknown[0]}; there are {', '.join(known)}")
    _print_row(HEADINGS)
    _print_row(["---"] * len(HEADINGS))
    failed = []
    for name in names:
        try:
            for row in import_module(f"benchmarks.{name}").rows():
                _print_row(row.cells())
        except Exception:  # a peer that will not install need not cost the other rows
            traceback.print_exc()
            failed.append(name)
    if failed:
        print(f"failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


def _print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


sys.exit(main())
