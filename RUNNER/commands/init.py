"""`init [FOLDER]`"""

import argparse
from pathlib import Path

from UTIL.errors import ConfigError

EXAMPLE = Path(__file__).with_name("example.jsonc")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="by default this one")


def main(args: argparse.Namespace) -> int:
    target, example = args.folder / EXAMPLE.name, EXAMPLE.read_bytes()
    try:
        if target.exists() and target.read_bytes() != example:
            raise ConfigError(f"{target} exists, and init overwrites nothing. Move it away first.")
        if not target.exists():
            args.folder.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as file:
                file.write(example)
    except OSError as error:
        raise ConfigError(f"cannot write {target}: {error.strerror}") from None
    print(f"{target} is ready. Train with: teamfold --cfg {target}")
    return 0
