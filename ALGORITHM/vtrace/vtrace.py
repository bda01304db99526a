"""A2C on data from an older policy, corrected by V-trace (Espeholt et al., 2018)."""

import copy

import torch
from torch import Tensor

from ALGORITHM.a2c.a2c import A2C
from ALGORITHM.common import returns
from ALGORITHM.ppo.batch import Batch, Steps
from UTIL.spaces import Array


class VTrace(A2C):
    """In training a copy of the actor acts, and lags behind as a remote actor's would."""

    learner_state = (*A2C.learner_state, "behaviour_towers", "behaviour_age")

    def _prepare_training(self) -> None:
        super()._prepare_training()
        self.behaviour_towers = copy.deepcopy(self.actor_towers)
        self.behaviour = self.path.Actor(self.behaviour_towers, self.setup.spec)
        self.behaviour_age = 0

    def policy_loaded(self) -> None:
        if self.setup.training:
            self._refresh_behaviour()

    def update(self) -> dict[str, float]:
        if self.behaviour_age >= self.cfg.policy_lag:
            self._refresh_behaviour()
        self.behaviour_age += 1
        return super().update()

    def _refresh_behaviour(self) -> None:
        self.behaviour_towers.load_state_dict(self.actor_towers.state_dict())
        self.behaviour_age = 0

    def _estimate(self, steps: Steps, batch: Batch, index: Array) -> tuple[Tensor, Tensor]:
        cfg = self.cfg
        log_prob = self.actor.log_probs(batch, index)
        ratio = torch.where(batch.valid, log_prob - batch.log_prob, 0).exp()
        batch.log_prob = log_prob  # the advantages carry the correction, so the loss needs none
        ratio = ratio[: steps.reward.numel()].view_as(steps.reward)
        return returns.vtrace(*steps, ratio, cfg.gae_lambda, cfg.max_rho, cfg.max_c)
