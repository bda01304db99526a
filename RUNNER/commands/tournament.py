"""Play all pairs of some policies, and give a win matrix and ratings."""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

from UTIL.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "entrants",
        nargs="+",
        metavar="RUN_OR_NAME",
        help="a run folder, a policy file, random or script; PATH:1 takes team 1's policy",
    )
    add("-c", "--cfg", required=True, metavar="FILE|RUN_FOLDER", help="the mission to play")
    add("--set", action="extend", nargs="+", default=[], metavar="[SECTION.]KEY=VALUE")
    add("--episodes", type=int, help="for each pair and side; default: test_epoch")
    add(
        "--out",
        type=Path,
        default=Path("RESULT/tournament"),
        metavar="DIR",
        help="default: %(default)s",
    )
    add("--json", action="store_true", help="print the results as one JSON object")


def main(args: argparse.Namespace) -> int:
    from RUNNER.config import resolve

    if args.episodes is not None and args.episodes < 1:
        raise ConfigError(f"--episodes must be 1 or more, not {args.episodes}.")
    episodes = [f"test_epoch={args.episodes}"] if args.episodes else []
    config = resolve(args.cfg, ["test_only=true", *args.set, *episodes])

    from RUNNER.pages.output import writing_into
    from RUNNER.tournament import entrants, playing, writing

    say = partial(print, file=sys.stderr if args.json else sys.stdout)
    field = entrants.enter(args.entrants, config)
    with writing_into(args.out):
        pass  # a folder that cannot be made is refused before the matches, not after
    standings = playing.play_all(config, field, say)
    say(writing.table(standings))
    writing.write_all(standings, args.out)
    say(f"Wrote {args.out / writing.PICTURE}, with the numbers as JSON and CSV beside it")
    if args.json:
        print(json.dumps(writing.as_dict(standings)))
    return 0
