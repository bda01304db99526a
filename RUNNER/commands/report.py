"""Compare runs across seeds and missions: a page, tables, and a paper's figures."""

import argparse
from pathlib import Path

from RUNNER.commands.shared import warn_of
from RUNNER.records.formatting import MISSING, aligned, counted, with_interval


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="runs or sweeps")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("RESULT/report"),
        metavar="DIR",
        help="default: %(default)s",
    )
    parser.add_argument("--title", help="default: the folders' names")
    paper = parser.add_argument_group("the figures for a paper, in DIR/paper")
    paper.add_argument(
        "--score", default="return", help="return (the default), win_rate or a mission's statistic"
    )
    paper.add_argument(
        "--bounds",
        type=Path,
        metavar="FILE",
        help='{"MISSION": [worst, best]}: the scores that become 0 and 1; default: those seen',
    )
    paper.add_argument(
        "--name",
        nargs=2,
        action="append",
        default=[],
        metavar=("OLD", "NEW"),
        help="what to call a learner or a mission; may be repeated",
    )


def main(args: argparse.Namespace) -> int:
    from RUNNER.display.report import writing
    from RUNNER.display.report.paper.study import Request
    from RUNNER.display.report.paper.writing import read_bounds
    from RUNNER.records.finding import collect_runs, without_trials
    from RUNNER.records.status_lines import cut_text

    request = Request(args.score, read_bounds(args.bounds) if args.bounds else {}, dict(args.name))
    runs, notes = without_trials(collect_runs(args.folders))
    sections = writing.compare(runs)
    names = [folder.resolve().name for folder in args.folders]
    title = args.title or ", ".join(names[:3]) + (", ..." if names[3:] else "")
    paper = writing.write_report(sections, title, args.out, request, notes)
    for section in sections:
        print(f"{section.env_name}: mean {args.score} [95% interval], finished runs")
        rows = []
        for standing in section.standings:
            group, score = standing.group, standing.mean(args.score)
            text = with_interval(score.value, (score.low, score.high)) if score else MISSING
            label = group.label + cut_text(group.cut_episodes)
            rows.append(["", text, f"{len(group.finished)} of {len(group.runs)}", label])
        print(*aligned(rows), sep="\n")
    if paper.iqm:
        missions = counted(paper.n_missions, "mission")
        print(f"Over {missions}: interquartile mean of normalised {args.score} [95% interval]")
        rows = []
        for learner, found in paper.ranking():
            text = f"{found.value:.3f}"
            if found.interval is not None:
                text += " [{:.3f}, {:.3f}]".format(*found.interval) + "*" * found.too_few
            rows.append(["", text, learner])
        print(*aligned(rows), sep="\n")
    warn_of(paper.notes)
    print(f"Wrote {args.out / writing.PAGE}, with its picture and tables beside it")
    if paper.figures:
        print(f"The figures for a paper, and its table, are in {args.out / writing.PAPER}")
    return 0
