"""What several commands share: the `--set` option, and keeping standard output for results."""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout


def add_set_argument(
    parser: argparse.ArgumentParser, example: str, metavar: str = "[SECTION.]KEY=VALUE"
) -> None:
    parser.add_argument(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar=metavar,
        help=f"change a setting, as in {example}",
    )


def warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def warn_of(remarks: Iterable[str]) -> None:
    for remark in remarks:
        warn(remark)


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """By descriptor as well, for what a plug-in's compiled code prints."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)
