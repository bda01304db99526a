"""Keeps the books of a set of envs: returns so far, finished episodes, and which envs wait."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from UTIL.arrays import UNRANKED, WON, Arrays
from UTIL.intervals import mean_interval, rate_interval
from UTIL.spaces import Array, EnvSpec
from UTIL.state import Stateful

_LENGTH, _INTERESTED, _TEAMS = 0, 1, 2  # a table's columns; then returns, ranks and statistics


@dataclass(frozen=True)
class Results:
    """Finished episodes, a row each."""

    spec: EnvSpec
    table: Array

    @classmethod
    def join(cls, spec: EnvSpec, tables: Sequence[Array]) -> "Results":
        width = _TEAMS + 2 * len(spec.teams) + len(spec.stat_names)
        return cls(spec, np.concatenate([np.empty((0, width)), *tables]))

    def __len__(self) -> int:
        return len(self.table)

    @property
    def lengths(self) -> Array:
        return self.table[:, _LENGTH]

    def returns(self, team: int) -> Array:
        return self.table[:, _TEAMS + team]

    def ranks(self, team: int) -> Array:
        return self.table[:, _TEAMS + len(self.spec.teams) + team]

    def score(self, team: int, intervals: bool = True) -> dict[str, Any]:
        returns, ranks = self.returns(team), self.ranks(team)
        wins = int(np.count_nonzero(ranks == WON))
        ranked = bool((ranks != UNRANKED).any())
        score: dict[str, Any] = {
            "return_mean": float(returns.mean()) if len(self) else None,
            "win_rate": wins / len(self) if ranked else None,
        }
        if intervals:
            score["return_ci95"] = mean_interval(returns)
            score["win_rate_ci95"] = rate_interval(wins, len(self)) if ranked else None
        return score

    def stats(self) -> dict[str, float]:
        """Means of what belongs to no team."""
        if not len(self):
            return {}
        means = self.table.mean(0).tolist()
        own = means[_TEAMS + 2 * len(self.spec.teams) :]
        stats = {"episode_length": means[_LENGTH], "interested_return": means[_INTERESTED]}
        stats = {name: mean for name, mean in stats.items() if not np.isnan(mean)}
        return stats | dict(zip(self.spec.stat_names, own, strict=True))


class Episodes(Stateful):
    """Each env plays its `quota` of episodes and then waits; with no quota it never waits.

    `align` is a quota of one that is handed out again whenever all have played theirs.
    """

    saved = ("returns", "step", "quota")

    def __init__(
        self,
        arrays: Arrays,
        interested_agents: Sequence[int] = (),
        quota: Array | None = None,
        align: bool = False,
    ) -> None:
        self.arrays = arrays
        self.align = align
        self.quota = np.ones(len(arrays.active), np.int64) if align else quota
        self.returns = [np.zeros(team.reward.shape) for team in arrays.teams]  # [env, agent]
        self.step = np.zeros(len(arrays.active), np.int32)
        self._interested = np.array(interested_agents, np.intp)  # counted across the teams
        self._finished: list[Array] = []
        self._env_steps = 0
        self.choose_active()

    def record(self) -> None:
        """Count the step that the pool has just made."""
        arrays = self.arrays
        for returns, team in zip(self.returns, arrays.teams, strict=True):
            returns += team.reward
        self.step += arrays.active
        self._env_steps += int(np.count_nonzero(arrays.active))
        if np.count_nonzero(arrays.done):
            envs = arrays.done.nonzero()[0]
            self._finished.append(self._table_of(envs))
            self.forget(envs)
            if self.quota is not None:
                self.quota[envs] -= 1
                self.choose_active()

    def forget(self, envs: Array) -> None:
        """Start the count of these envs' episodes again."""
        self.step[envs] = 0
        for returns in self.returns:
            returns[envs] = 0

    def choose_active(self) -> None:
        if self.align and self.quota is not None and not self.quota.any():
            self.quota[:] = 1
        self.arrays.active[:] = True if self.quota is None else self.quota > 0

    def take(self) -> tuple[int, list[Array]]:
        """The env steps made, and tables of the episodes finished, since the last call."""
        news = self._env_steps, self._finished
        self._env_steps, self._finished = 0, []
        return news

    def _table_of(self, envs: Array) -> Array:
        returns = [team[envs] for team in self.returns]
        interested = np.hstack(returns)[:, self._interested]
        return np.column_stack(
            [
                self.step[envs],
                interested.mean(1) if interested.size else np.full(len(envs), np.nan),
                *(team.mean(1) for team in returns),
                self.arrays.rank[envs],
                self.arrays.stats[envs],
            ]
        )
