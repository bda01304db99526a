"""Charts as plain data, which `figures` draws with matplotlib and static/charts.js in a page."""

from collections.abc import Iterable
from typing import Literal, NotRequired, TypedDict

from RUNNER.records import Metrics, Row, dig, number

PALETTE = (
    *("#2f7ed8", "#e8553f", "#2aa876", "#e6a117", "#8e63ce"),
    *("#18a5b8", "#d6569b", "#7f9a2c", "#a9713f", "#748094"),
)
AXES = {"env_steps": "env steps", "wall_s": "seconds"}
SCORES = {"return_mean": "Return", "win_rate": "Win rate"}


class Line(TypedDict):
    label: str
    colour: str
    style: Literal["line", "faint", "marked", "points"]
    x: list[float]
    y: list[float]
    low: NotRequired[list[float]]  # with `high`, a band about the line
    high: NotRequired[list[float]]


class Chart(TypedDict):
    title: str
    x_label: str
    y_label: NotRequired[str]
    lines: list[Line]


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def curve(rows: Iterable[Row], axis: str, *keys: str | int) -> tuple[list[float], list[float]]:
    """The number found under `keys` against `axis`, from the rows that have both."""
    points = ((number(row, axis), number(row, *keys)) for row in rows)
    known = [(x, y) for x, y in points if x is not None and y is not None]
    return [x for x, _ in known], [y for _, y in known]


def score_charts(metrics: Metrics, axis: str = "env_steps") -> list[Chart]:
    """Every team's return and win rate, in training and in tests."""
    charts = []
    for key, title in SCORES.items():
        lines = []
        for team, name in enumerate(_team_names(metrics)):
            reports = _line(metrics.reports, axis, ("teams", team, key), f"{name} training", team)
            tests = _line(metrics.tests, axis, ("teams", team, key), f"{name} tests", team)
            reports["style"] = "faint" if len(tests["x"]) > 1 else "line"
            tests["style"] = "marked"
            lines += [reports, tests]
        charts.append(_chart(title, axis, lines))
    return [chart for chart in charts if chart["lines"]]


def speed_charts(metrics: Metrics, axis: str = "env_steps") -> list[Chart]:
    speed = _line(metrics.reports, axis, ("steps_per_s",), "speed", -1)
    return [_chart("Env steps a second", axis, [speed])] if speed["x"] else []


def detail_charts(metrics: Metrics, axis: str = "env_steps") -> list[Chart]:
    """A chart for each number that a learner or the mission logs."""
    lines: dict[str, list[Line]] = {}
    for team, name in enumerate(_team_names(metrics)):
        for key in _keys(metrics, "teams", team):
            line = _line(metrics.reports, axis, ("teams", team, key), name, team)
            lines.setdefault(key, []).append(line)
    for key in _keys(metrics, "stats"):
        lines.setdefault(key, []).append(_line(metrics.reports, axis, ("stats", key), key, -1))
    charts = [_chart(key, axis, found) for key, found in lines.items() if key not in SCORES]
    return [chart for chart in charts if chart["lines"]]


def run_charts(metrics: Metrics, axis: str = "env_steps") -> list[Chart]:
    makers = (score_charts, speed_charts, detail_charts)
    return [chart for make in makers for chart in make(metrics, axis)]


def _team_names(metrics: Metrics) -> list[str]:
    names = [str(dig(team, "algorithm")) for team in metrics.last.get("teams") or []]
    return names if len(names) == 1 else [f"team {i} ({name})" for i, name in enumerate(names)]


def _keys(metrics: Metrics, *keys: str | int) -> Iterable[str]:
    return dict.fromkeys(key for row in metrics.reports for key in dig(row, *keys) or ())


def _line(rows: list[Row], axis: str, keys: tuple[str | int, ...], label: str, hue: int) -> Line:
    x, y = curve(rows, axis, *keys)
    return Line(label=label, colour=colour(hue), style="line", x=x, y=y)


def _chart(title: str, axis: str, lines: list[Line]) -> Chart:
    return Chart(title=title, x_label=AXES[axis], lines=[line for line in lines if line["x"]])
