"""Writes a report's page, picture and tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from RUNNER.display.pages.chart_picture import save_charts
from RUNNER.display.pages.charts import Chart
from RUNNER.display.pages.markup import CHART_SCRIPTS, render
from RUNNER.display.pages.output import write_csv, writing_into
from RUNNER.display.report.curves import learning_curves
from RUNNER.display.report.estimates import Estimate, interquartile_mean, mean
from RUNNER.display.report.groups import STAT, SeedGroup, group_runs, stat_names
from RUNNER.display.report.paper.study import TEAM_SCORES, Request
from RUNNER.display.report.paper.writing import Paper, write_paper
from RUNNER.records.reading import Run, Status, dig
from RUNNER.records.status_lines import cut_text
from UTIL.storage.files import write_text

PAGE, PICTURE, TABLE, RUNS_TABLE = "report.html", "report.png", "report.csv", "runs.csv"
PAPER = "paper"  # a folder
COLUMNS = {
    "return_mean": ("return_mean", mean),
    "return_iqm": ("return_mean", interquartile_mean),
    "win_rate_mean": ("win_rate", mean),
    "win_rate_iqm": ("win_rate", interquartile_mean),
}


@dataclass(frozen=True)
class Standing:
    group: SeedGroup
    estimates: dict[str, Estimate | None]  # by column

    def mean(self, score: str) -> Estimate | None:
        """Of `return`, `win_rate` or one of the mission's statistics."""
        return self.estimates.get(f"{score}_mean" if score in TEAM_SCORES else STAT + score)


@dataclass(frozen=True)
class MissionSection:
    env_name: str
    standings: list[Standing]  # the best first
    groups: list[SeedGroup]
    stat_names: list[str]

    @cached_property
    def charts(self) -> list[Chart]:
        """Put off, because a paper's figures decide the groups' colours."""
        return learning_curves(self.groups)


def compare(runs: list[Run]) -> list[MissionSection]:
    return [
        MissionSection(env_name, _standings(groups), groups, stat_names(groups))
        for env_name, groups in group_runs(runs).items()
    ]


def write_report(
    sections: list[MissionSection], title: str, folder: Path, request: Request, notes: Sequence[str]
) -> Paper:
    standings = [standing for section in sections for standing in section.standings]
    groups = [standing.group for standing in standings]
    paper = write_paper(groups, request, folder / PAPER, [*notes, *warnings(sections)])
    values: dict[str, Any] = {
        "sections": sections,
        "groups": groups,
        "warnings": paper.notes,
        "paper": paper,
    }
    values["files"] = [TABLE, RUNS_TABLE, PICTURE, *(f"{PAPER}/{name}" for name in paper.files)]
    values["score"] = request.score
    pictured: list[Chart] = [
        {**chart, "title": f"{section.env_name}: {chart['title'].lower()}"}
        for section in sections
        for chart in section.charts[:2]
    ]
    with writing_into(folder):
        write_text(folder / PAGE, render(PAGE, title=title, scripts=CHART_SCRIPTS, **values))
        write_csv(folder / TABLE, [_group_row(standing) for standing in standings])
        write_csv(folder / RUNS_TABLE, [_run_row(g, run) for g in groups for run in g.runs])
        save_charts(folder / PICTURE, title, pictured)
    return paper


def warnings(sections: list[MissionSection]) -> Iterator[str]:
    for group in (standing.group for section in sections for standing in section.standings):
        name = f"{group.env_name}, {group.label}"
        if left_out := len(group.runs) - len(group.finished):
            yield f"{name}: {left_out} of {len(group.runs)} runs are not finished, and not counted."
        if group.cut_episodes:
            yield f"{name}: some final tests' episodes never ended{cut_text(group.cut_episodes)}."
        if files := group.differing_code:
            yield f"{name}: its runs differ in the code of {', '.join(files)}."
        for run in group.repeats:
            yield f"{name}: a seed counts once, so {run.name} is left out."


def _standings(groups: list[SeedGroup]) -> list[Standing]:
    def rank(standing: Standing) -> float:
        score = standing.estimates["return_mean"]
        return -score.value if score else float("inf")

    columns = COLUMNS | {STAT + name: (STAT + name, mean) for name in stat_names(groups)}
    standings = (Standing(g, {c: g.estimate(*how) for c, how in columns.items()}) for g in groups)
    return sorted(standings, key=rank)


def _group_row(standing: Standing) -> dict[str, Any]:
    group = standing.group
    row: dict[str, Any] = {"mission": group.env_name, "setting": group.label}
    row |= {status: sum(r.status == status for r in group.runs) for status in get_args(Status)}
    row["cut_episodes"] = group.cut_episodes
    row["differing_code"] = ", ".join(group.differing_code)
    for column, found in standing.estimates.items():
        parts = (found.value, found.low, found.high) if found else (None, None, None)
        row |= dict(zip((column, f"{column}_low", f"{column}_high"), parts, strict=True))
        if column.endswith("_iqm"):
            row[f"{column}_too_few_runs"] = found and found.too_few
    return row


def _run_row(group: SeedGroup, run: Run) -> dict[str, Any]:
    stats = (dig(run.summary, "stats") or {}) if run.status == "finished" else {}
    return {
        "run": run.name,
        "mission": group.env_name,
        "setting": group.label,
        "seed": run.seed,
        "status": run.status,
        "return": run.score("return_mean"),
        "win_rate": run.score("win_rate"),
        "cut_episodes": run.cut_episodes,
        "env_steps": run.count("env_steps"),
        "wall_s": run.count("wall_s"),
        **{STAT + name: value for name, value in stats.items()},
    }
