"""What the goal-conditioned offline learners share: the data, its scale, and acting."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor

from ALGORITHM.common.distributions import ActionDistribution, ActionScale, action_noise
from ALGORITHM.common.learner import Learner
from ALGORITHM.common.normalisers import Normaliser
from ALGORITHM.common.optim import Adam
from ALGORITHM.hiql.dataset import Dataset, Layout
from UTIL.algorithm import Setup
from UTIL.spaces import Array
from UTIL.view import View

ROWS_AT_ONCE = 100_000  # the normaliser works on float64 copies


class GoalLearner(Learner):
    def __init__(self, cfg: Any, setup: Setup) -> None:
        super().__init__(cfg, setup)
        self.layout = Layout(setup.spec.obs)
        self.scale = ActionScale(setup.spec.action)
        self.normaliser = self.build(lambda: Normaliser(self.layout.state_width))
        if not setup.training:
            return
        self.data = Dataset(cfg.dataset, setup.spec, cfg.goal_column)
        for start in range(0, len(self.data.states), ROWS_AT_ONCE):
            self.normaliser.update(self.tensor(self.data.states[start : start + ROWS_AT_ONCE]))
        steps, episodes = len(self.data.acted), self.data.n_episodes
        setup.say(f"Learning from {steps:,} steps in {episodes:,} episodes of {cfg.dataset}.")

    @abstractmethod
    def policy(self, state: Tensor, goal: Tensor, mask: Tensor | None) -> ActionDistribution:
        """Over actions whose bounds are at -1 and 1."""

    @torch.no_grad()
    def act(self, view: View) -> Array:
        rows = torch.where(self.tensor(view.acting)[..., None], self.tensor(view.obs), 0)
        state, wished = rows[..., self.layout.state], rows[..., self.layout.state]
        wished[..., : self.layout.goal_width] = rows[..., self.layout.goal]
        mask = None if view.mask is None else self.tensor(view.mask)
        policy = self.policy(self.normaliser(state), self.goal_of(self.normaliser(wished)), mask)
        if view.greedy:
            actions = policy.mode()
        else:
            noise = action_noise(self.setup.spec.action, view.acting.shape, view.rng)
            actions = policy.sample(self.tensor(noise))
        return self.scale.to_env(actions.cpu().numpy())

    def checked(self, losses: dict[str, Tensor], optimiser: Adam) -> dict[str, float]:
        """The losses as numbers, once they and the weights are known to be finite."""
        numbers = {name: loss.item() for name, loss in losses.items()}
        self.check_finite(numbers | {"the sum of its weights": optimiser.weights.sum().item()})
        return numbers

    def states_at(self, rows: Array) -> Tensor:
        return self.normaliser(self.tensor(self.data.states[rows]))

    def goal_of(self, state: Tensor) -> Tensor:
        """The goal that a state achieves."""
        return state[..., : self.layout.goal_width]
