"""Advantage actor-critic (Mnih et al., 2016), in its synchronous form."""

import math

from ALGORITHM.ppo.batch import Objective
from ALGORITHM.ppo.ppo import PPO
from UTIL.spaces import Array


class A2C(PPO):
    """One unclipped step a rollout. Every ratio is then 1, where PPO's gradient is A2C's."""

    def _minibatches(self, index: Array) -> list[Array]:
        return [index]

    def _objective(self) -> Objective:
        return Objective(math.inf, self.cfg.value_coef, self._scheduled("entropy_coef"))
