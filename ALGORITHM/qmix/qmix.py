"""VDN (Sunehag et al., 2018) and QMIX (Rashid et al., 2018), on TD(lambda) targets.

The team learns one value of its mean reward. That value rises with each agent's own, so agents
that each take their best action also take the best joint action.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ALGORITHM.common.normalisers import Normaliser
from ALGORITHM.common.off_policy import Numbers, Target
from ALGORITHM.common.optim import Adam
from ALGORITHM.common.q_learning import QLearner
from ALGORITHM.common.returns import td_lambda
from ALGORITHM.common.sequence_replay import NO_ACTION, SequenceReplay
from ALGORITHM.qmix.networks import MonotonicMixer, RecurrentAgent, Sum
from UTIL.algorithm import Setup
from UTIL.spaces import Array
from UTIL.view import View


class VDN(QLearner[SequenceReplay]):
    policy_state = ("agent",)
    learner_state = (*QLearner.learner_state, "mixer", "target_agent", "target_mixer", "optimiser")

    def __init__(self, cfg: Any, setup: Setup) -> None:
        super().__init__(cfg, setup)
        self.agent = self.build(lambda: RecurrentAgent(cfg, setup.spec))
        self.mixer = self.build(self.make_mixer)
        self.target_agent = Target(self.agent)
        self.target_mixer = Target(self.mixer)
        weights = [*self.agent.parameters(), *self.mixer.parameters()]
        self.optimiser = Adam(weights, cfg.max_grad_norm)
        if setup.training:
            shape = cfg.sequence_shape(setup.spec, setup.state_width)
            self.replay = SequenceReplay(shape, setup.n_envs, cfg.buffer_size)

    def make_mixer(self) -> nn.Module:
        return Sum()

    def policy_loaded(self) -> None:
        self.target_agent.follow()

    @torch.no_grad()
    def act(self, view: View) -> Array:
        agents = view.acting.shape
        memory = view.memory.get("gru", np.zeros((*agents, self.cfg.memory_width), np.float32))
        last_action = view.memory.get("last_action", np.full(agents, NO_ACTION, np.int32))
        newborn = view.terminated | view.truncated | (view.episode_step == 0)[:, None]
        last_action = np.where(newborn, NO_ACTION, last_action)

        values, next_memory = self.agent(
            self.observations(view)[None],
            self.tensor(last_action)[None],
            self.ids,
            self.tensor(memory),
        )
        actions = self.epsilon_greedy(values[0], view)
        if self.collecting(view):
            self.replay.record_actions(view, actions[..., 0], last_action, memory)
        view.memory["gru"] = next_memory.cpu().numpy()
        view.memory["last_action"] = np.where(view.acting, actions[..., 0], NO_ACTION)
        return actions

    def learn(self, first: bool) -> Numbers:
        cfg = self.cfg
        batch = self.replay.sample(self.setup.rng, cfg.batch_size)
        obs, present = self.tensor(batch.obs), self.tensor(batch.present)
        state = self.tensor(batch.state) if self.setup.state_width else obs.flatten(-2)
        if first and cfg.normalise_obs:
            self._update_statistics(obs, state, present)
        last_action = self.tensor(batch.last_action)
        history = (obs, last_action, self.ids, self.tensor(batch.memory))
        values, _ = self.agent(*history)  # [time + 1, batch, agent, choice]
        steps_left = self.tensor(batch.steps - np.arange(len(batch.reward))[:, None])

        with torch.no_grad():
            target_values, _ = self.target_agent(*history)
            judged_by = values if cfg.double else target_values
            best = self.best_value(target_values, judged_by, batch.mask)
            next_value = self.target_mixer((best * present)[1:], state[1:])
            discount = cfg.gamma * present[1:].any(-1).to(self.dtype)
            reward = self.tensor(batch.reward)
            targets = td_lambda(reward, next_value, discount, steps_left > 1, cfg.td_lambda)

        taken = values[:-1].gather(-1, last_action[1:, ..., None].clamp(min=0).long()).squeeze(-1)
        team_value = self.mixer(taken * present[:-1], state[:-1])
        played = steps_left > 0
        loss = (team_value - targets)[played].square().mean()
        self.optimiser.minimise(loss, self.lr)

        if self.updates % cfg.target_interval == 0:
            self.target_agent.follow()
            self.target_mixer.follow()
        return {"q_loss": loss.detach(), "q_mean": team_value.detach()[played].mean()}

    def _update_statistics(self, obs: Tensor, state: Tensor, present: Tensor) -> None:
        self.agent.encoder.update_statistics(obs, present, self.setup.group)
        for part in self.mixer.children():
            if isinstance(part, Normaliser):
                part.update(state, present.any(-1))


class QMIX(VDN):
    def make_mixer(self) -> nn.Module:
        team = self.setup.spec
        state_width = self.setup.state_width or team.n_agents * team.obs.width
        return MonotonicMixer(self.cfg, team.n_agents, state_width)
