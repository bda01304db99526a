"""Twin delayed deep deterministic policy gradient (Fujimoto et al., 2018)."""

from typing import Any

from torch import Tensor

from ALGORITHM.common.continuous import Batch, ContinuousLearner
from ALGORITHM.common.off_policy import Numbers, Target
from UTIL.algorithm import Setup


class TD3(ContinuousLearner):
    learner_state = (*ContinuousLearner.learner_state, "target_actor", "target_critics")

    def __init__(self, cfg: Any, setup: Setup) -> None:
        super().__init__(cfg, setup, outputs_per_action=1)
        self.target_actor = Target(self.actor)
        self.target_critics = Target(self.critics)

    def policy_loaded(self) -> None:
        self.target_actor.follow()

    def choose(self, inputs: Tensor, noise: Tensor | None) -> Tensor:
        action = self.actor(inputs).squeeze(0).tanh()
        return action if noise is None else (action + self.cfg.action_noise * noise).clamp(-1, 1)

    def update_critics(self, batch: Batch) -> Numbers:
        spread, limit = self.cfg.target_noise, self.cfg.target_noise_clip
        noise = (spread * self.noise(batch.action.shape)).clamp(-limit, limit)
        next_action = (self.target_actor(batch.next_inputs).squeeze(0).tanh() + noise).clamp(-1, 1)
        next_value = self.target_critics(batch.next_inputs, next_action).amin(0)
        targets = batch.reward + batch.discount * next_value
        return self.regress_critics(self.critics(batch.inputs, batch.action), targets)

    def update_actor(self, inputs: Tensor) -> Numbers:
        first_critic, _ = self.critics(inputs, self.choose(inputs, None))
        loss = -first_critic.mean()
        self.actor_optimiser.minimise(loss, self.cfg.lr)
        self.target_actor.follow(self.cfg.tau)
        self.target_critics.follow(self.cfg.tau)
        return {"actor_loss": loss.detach()}
