"""What DQN, VDN and QMIX share: epsilon-greedy acting, and maxima over the legal actions."""

import numpy as np
from torch import Tensor

from ALGORITHM.common.distributions import masked
from ALGORITHM.common.off_policy import Buffer, OffPolicyLearner
from ALGORITHM.common.schedules import linear
from ALGORITHM.common.uniform import uniform_actions
from UTIL.spaces import Array
from UTIL.view import View


class QLearner(OffPolicyLearner[Buffer]):
    @property
    def epsilon(self) -> float:
        cfg = self.cfg
        return linear(cfg.epsilon, cfg.epsilon_end, self.steps, cfg.schedule_steps)

    @property
    def lr(self) -> float:
        cfg = self.cfg
        end = cfg.lr if cfg.lr_end is None else cfg.lr_end
        return linear(cfg.lr, end, self.steps, cfg.schedule_steps)

    def update(self) -> dict[str, float]:
        return super().update() | {"epsilon": self.epsilon, "lr": self.lr}

    def epsilon_greedy(self, values: Tensor, view: View) -> Array:
        """Legal actions [env, agent, 1], from the values [env, agent, choice] of all."""
        mask = None if view.mask is None else self.tensor(view.mask)
        best = masked(values, mask).argmax(-1, keepdim=True).cpu().numpy().astype(np.int32)
        if view.greedy:
            return best
        epsilon = self.epsilon if self.collecting(view) else self.cfg.epsilon_end
        explores = view.rng.random(best.shape) < (1.0 if self.warming_up(view) else epsilon)
        return np.where(explores, uniform_actions(self.setup.spec.action, view), best)

    def best_value(self, values: Tensor, judged_by: Tensor, mask: Array) -> Tensor:
        """Of `values` [..., choice], that of the legal action which `judged_by` rates highest."""
        legal = self.tensor(mask) if self.setup.spec.masked else None
        best = masked(judged_by, legal).argmax(-1, keepdim=True)
        return values.gather(-1, best).squeeze(-1)
