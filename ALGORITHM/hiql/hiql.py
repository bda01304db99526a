"""Hierarchical implicit Q-learning (Park et al., 2023).

One value, learned without actions, weighs the data for two policies: the high one names a
subgoal `way_steps` ahead, and the low one goes there. Every step short of the goal costs 1.
"""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ALGORITHM.common.distributions import ActionDistribution
from ALGORITHM.common.optim import Adam
from ALGORITHM.hiql.networks import Actor, Value, on_sphere
from ALGORITHM.hiql.offline import GoalLearner
from UTIL.algorithm import Setup
from UTIL.spaces import ActionSpace, Array

LARGEST_WEIGHT = 100.0


class HIQL(GoalLearner):
    policy_state = ("value", "high", "low", "normaliser")
    learner_state = ("data", "optimiser", "target")

    def __init__(self, cfg: Any, setup: Setup) -> None:
        super().__init__(cfg, setup)
        state, goal, code = self.layout.state_width, self.layout.goal_width, cfg.code_width
        codes = ActionSpace(low=(-math.inf,) * code, high=(math.inf,) * code)
        self.value = self.build(lambda: Value(state, goal, cfg.value_hidden, code))
        self.high = self.build(lambda: Actor(state + goal, cfg.hidden, codes))
        self.low = self.build(lambda: Actor(state + code, cfg.hidden, setup.spec.action))
        self.target = copy.deepcopy(self.value).requires_grad_(False)
        self.networks = nn.ModuleList([self.value, self.high, self.low])
        self.optimiser = Adam(self.networks.parameters())

    def policy_loaded(self) -> None:
        self.target.load_state_dict(self.value.state_dict())

    def policy(self, state: Tensor, goal: Tensor, mask: Tensor | None) -> ActionDistribution:
        return self.low(state, on_sphere(self.high(state, goal).mode()), mask)

    def update(self) -> dict[str, float]:
        rows = self.data.draw(self.setup.rng, self.cfg.batch_size)
        state, next_state = self.states_at(rows), self.states_at(rows + 1)
        losses = {
            "value_loss": self._value_loss(rows, state, next_state),
            "high_loss": self._high_loss(rows, state),
            "low_loss": self._low_loss(rows, state, next_state),
        }
        self.optimiser.minimise(torch.stack(list(losses.values())).sum(), self.cfg.lr)
        for target, weights in zip(self.target.parameters(), self.value.parameters(), strict=True):
            target.lerp_(weights.detach(), self.cfg.tau)
        numbers = {name: loss.item() for name, loss in losses.items()}
        self.check_finite(numbers, self.networks)
        return numbers

    def _value_loss(self, rows: Array, state: Tensor, next_state: Tensor) -> Tensor:
        cfg, rng = self.cfg, self.setup.rng
        kind = rng.random(len(rows))
        goal_rows = np.select(
            [kind < cfg.current_goal_share, 1 - kind <= cfg.random_goal_share],
            [rows, self.data.anywhere(rng, len(rows))],
            self.data.later(rng, rows, cfg.gamma),
        )
        goal = self.goal_of(self.states_at(goal_rows))
        with torch.no_grad():
            now, after = self.target(torch.stack([state, next_state]), goal.expand(2, -1, -1))
            returns = self.tensor(goal_rows != rows)[:, None] * (cfg.gamma * after - 1)
            # The targets decide the side of the error, so that noise in V cannot lift V.
            advantage = returns.amin(-1, keepdim=True) - now.mean(-1, keepdim=True)
        return expectile_loss(returns - self.value(state, goal), advantage, cfg.expectile)

    def _high_loss(self, rows: Array, state: Tensor) -> Tensor:
        cfg, rng = self.cfg, self.setup.rng
        later, way_rows = self.data.later(rng, rows), self.data.ahead(rows, cfg.way_steps)
        elsewhere = rng.random(len(rows)) < cfg.high_random_goal_share
        goal_rows = np.where(elsewhere, self.data.anywhere(rng, len(rows)), later)
        goal = self.goal_of(self.states_at(goal_rows))
        way = self.states_at(np.where(elsewhere, way_rows, np.minimum(way_rows, later)))
        weight = self._weight(state, way, goal, cfg.high_temperature)
        log_prob = self.high(state, goal).log_prob(self._code(state, self.goal_of(way)))
        return -(weight * log_prob).mean()

    def _low_loss(self, rows: Array, state: Tensor, next_state: Tensor) -> Tensor:
        subgoal = self.goal_of(self.states_at(self.data.ahead(rows, self.cfg.way_steps)))
        weight = self._weight(state, next_state, subgoal, self.cfg.low_temperature)
        policy = self.low(state, self._code(state, subgoal))
        return -(weight * policy.log_prob(self.tensor(self.data.actions[rows]))).mean()

    @torch.no_grad()
    def _code(self, state: Tensor, goal: Tensor) -> Tensor:
        return self.value.code(state, goal)

    @torch.no_grad()
    def _weight(self, state: Tensor, reached: Tensor, goal: Tensor, temperature: float) -> Tensor:
        """How much to imitate a move from `state` to `reached`: more, the nearer it gets."""
        before, after = self.value(torch.stack([state, reached]), goal.expand(2, -1, -1)).mean(-1)
        return (temperature * (after - before)).exp().clamp(max=LARGEST_WEIGHT)


def expectile_loss(error: Tensor, advantage: Tensor, expectile: float) -> Tensor:
    """The mean squared error, weighted by `expectile` where `advantage` is not negative."""
    return (torch.where(advantage >= 0, expectile, 1 - expectile) * error.square()).mean()
