"""Soft actor-critic with a tuned temperature (Haarnoja et al., 2018)."""

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ALGORITHM.common.continuous import Batch, ContinuousLearner
from ALGORITHM.common.distributions import HALF_LOG_2PI
from ALGORITHM.common.ensemble import Renorm
from ALGORITHM.common.off_policy import Numbers, Target
from UTIL.algorithm import Setup

LOG_STD_RANGE = (-20.0, 2.0)


def squashed_gaussian(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Actions [batch, n] and their log-densities [batch], from n means and n log spreads."""
    mean, log_std = outputs.chunk(2, -1)
    log_std = log_std.clamp(*LOG_STD_RANGE)
    raw = torch.addcmul(mean, log_std.exp(), noise)
    # log(1 - tanh(raw)^2), in a form that stays finite where tanh rounds to 1.
    log_slope = 2 * (math.log(2) - raw - softplus(-2 * raw))
    return raw.tanh(), -(0.5 * noise.square() + HALF_LOG_2PI + log_std + log_slope).sum(-1)


class SoftActorCritic(ContinuousLearner):
    """The actor and the temperature. SAC and CrossQ differ in how they train the critics."""

    learner_state: ClassVar[tuple[str, ...]] = (
        *ContinuousLearner.learner_state,
        *("log_temperature", "temperature_optimiser"),
    )

    def __init__(self, cfg: Any, setup: Setup, renorm: Renorm | None = None) -> None:
        super().__init__(cfg, setup, outputs_per_action=2, renorm=renorm)
        self.log_temperature = nn.Parameter(self.ids.new_tensor(math.log(cfg.temperature)))
        self.temperature_optimiser = self.adam(self.log_temperature)
        given = cfg.target_entropy
        self.target_entropy = -setup.spec.action.width if given is None else given

    @property
    def temperature(self) -> Tensor:
        return self.log_temperature.detach().exp()

    def choose(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        outputs = self.actor(inputs).squeeze(0)
        if noise is None:
            return outputs.chunk(2, -1)[0].tanh()
        return squashed_gaussian(outputs, noise)[0]

    def sample(self, inputs: Tensor, fitting: bool = False) -> tuple[Tensor, Tensor]:
        noise = self.noise((len(inputs), self.setup.spec.action.width))
        return squashed_gaussian(self.actor(inputs, fitting).squeeze(0), noise)

    def soft_targets(self, batch: Batch, next_values: Tensor, next_log_prob: Tensor) -> Tensor:
        soft_value = next_values.amin(0) - self.temperature * next_log_prob
        return batch.reward + batch.discount * soft_value

    def update_actor(self, inputs: Tensor) -> Numbers:
        action, log_prob = self.sample(inputs, fitting=True)
        temperature = self.temperature
        loss = (temperature * log_prob - torch.minimum(*self.critics(inputs, action))).mean()
        self.actor_optimiser.minimise(loss, self.cfg.lr)

        entropy = -log_prob.detach().mean()
        if self.cfg.tune_temperature:
            # The gradient of log_temperature * (entropy - target), which needs no backward pass.
            self.temperature_optimiser.gradient.copy_(entropy - self.target_entropy)
            self.temperature_optimiser.step(self.cfg.lr)
        return {"actor_loss": loss.detach(), "entropy": entropy, "temperature": temperature}


class SAC(SoftActorCritic):
    learner_state = (*SoftActorCritic.learner_state, "target_critics")

    def __init__(self, cfg: Any, setup: Setup) -> None:
        super().__init__(cfg, setup)
        self.target_critics = Target(self.critics)

    def update_critics(self, batch: Batch) -> Numbers:
        with torch.no_grad():
            next_action, next_log_prob = self.sample(batch.next_inputs)
            next_values = self.target_critics(batch.next_inputs, next_action)
            targets = self.soft_targets(batch, next_values, next_log_prob)
        numbers = self.regress_critics(self.critics(batch.inputs, batch.action), targets)
        self.target_critics.follow(self.cfg.tau)
        return numbers
