"""Who won, from the infos with which an episode ended."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from UTIL.arrays import UNRANKED, WON

WIN_KEYS = ("win", "is_success")
RANKING_KEY = "team_ranking"
_NOT_FIRST = WON + 1


def ranks(infos: Sequence[Sequence[Mapping[str, Any]]]) -> list[int]:
    """Each team's rank, from the last info of each of its agents: [team][agent]."""
    for info in (info for team in infos for info in team):
        if info.get(RANKING_KEY) is not None:
            return _places(np.ravel(info[RANKING_KEY]).tolist(), len(infos))
    claims = [[info[key] for info in team for key in WIN_KEYS if key in info] for team in infos]
    return [
        (WON if any(map(np.any, team)) else _NOT_FIRST) if team else UNRANKED for team in claims
    ]


def _places(ranking: list[Any], n_teams: int) -> list[int]:
    """A shared first place is a draw, and so is HMP's -1."""
    if len(ranking) < n_teams:
        raise ValueError(f"info[{RANKING_KEY!r}] is {ranking}, but there are {n_teams} teams")
    outright = ranking.count(WON) == 1
    return [
        WON if place == WON and outright else max(int(place), _NOT_FIRST)
        for place in ranking[:n_teams]
    ]
