"""Proximal policy optimisation (Schulman et al., 2017; for teams, Yu et al., 2022)."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from torch import Tensor, nn

from ALGORITHM.common import returns, schedules
from ALGORITHM.common.distributions import ActionScale, action_noise
from ALGORITHM.common.learner import Learner
from ALGORITHM.common.network_settings import EncoderKind
from ALGORITHM.common.normalisers import Normaliser, moments
from ALGORITHM.common.optim import Adam
from ALGORITHM.ppo import fast_path, torch_path
from ALGORITHM.ppo.batch import LOSS_NAMES, Batch, Objective, Steps
from ALGORITHM.ppo.central import Context
from ALGORITHM.ppo.evaluation import evaluate, load_batch
from ALGORITHM.ppo.foundation import ActorCriticSettings
from ALGORITHM.ppo.model import Tower
from ALGORITHM.ppo.rollout import Decisions, Rollout
from UTIL.algorithm import Setup
from UTIL.spaces import Array
from UTIL.view import View

MIN_SPREAD = 1e-8


class PPO(Learner):
    """Acts for `rollout_steps` frames, estimates advantages, and takes a few passes of steps.

    Under torchrun every mean is a sum over the ranks divided by their joint count of rows.
    """

    policy_state = ("actor_towers",)
    learner_state: ClassVar[tuple[str, ...]] = (
        "critic_towers",
        "value_scale",
        "optimiser",
        "rollout",
        "env_steps",
    )

    def __init__(self, cfg: ActorCriticSettings, setup: Setup) -> None:
        super().__init__(cfg, setup)
        team = setup.spec
        self.floats = np.float64 if setup.float64 else np.float32
        self.memory_width = cfg.hidden[-1] if cfg.recurrent else 0
        self.action_scale = ActionScale(team.action)
        self.path = fast_path if fast_path.applies(cfg, setup) else torch_path
        self.actor_towers = self._towers(
            lambda: Tower(cfg, team.obs, cfg.encoder, team.action, value=cfg.share_encoder)
        )
        if setup.training:
            self._prepare_training()
        else:
            self.actor = self.path.Actor(self.actor_towers, team)

    def _towers(self, make: Callable[[], Tower]) -> nn.ModuleList:
        count = 1 if self.cfg.share_weights else self.setup.spec.n_agents
        return self.build(lambda: nn.ModuleList(make() for _ in range(count)))

    def _prepare_training(self) -> None:
        cfg, setup, team = self.cfg, self.setup, self.setup.spec
        context = Context(team, setup.state_width) if cfg.central_critic else None
        seen = context.critic_space if context else team.obs
        kind: EncoderKind = "auto" if context else cfg.encoder
        self.critic_towers = self.actor_towers
        if not cfg.share_encoder:
            self.critic_towers = self._towers(lambda: Tower(cfg, seen, kind, None, value=True))
        self.value_scale = Normaliser(1).to(self.device, self.dtype)
        self.optimiser = Adam(
            nn.ModuleList([self.actor_towers, self.critic_towers]).parameters(),
            cfg.max_grad_norm,
            (cfg.adam_beta1, cfg.adam_beta2),
            cfg.adam_eps,
        )
        if setup.group.rank:  # every rank starts from rank 0's weights
            self.optimiser.weights.zero_()
        setup.group.sum(self.optimiser.weights)
        self.actor = self.behaviour = self.path.Actor(self.actor_towers, team)
        self.critic = self.path.Critic(self.critic_towers, team)
        self.trainer = self.path.Trainer(self.actor, self.critic, self.optimiser, setup.group)
        self.rollout = Rollout(
            team, setup.n_envs, cfg.rollout_steps, context, self.memory_width, self.floats
        )
        self.env_steps = 0

    def act(self, view: View) -> Array:
        team, agents = self.setup.spec, view.acting.shape
        learning = self.setup.training and not view.testing
        if learning:
            actor, frame = self.behaviour, self.rollout.see(view, view.acting)
        else:
            actor, frame = self.actor, Decisions.blank(team, agents[:1], self.floats)
            frame.see(view, view.acting)
        memory = self._recall(view, frame)
        if learning and self.rollout.t == 0:
            self.rollout.memory[0] = memory.reshape(self.rollout.memory[0].shape)
        noise = None if view.greedy else action_noise(team.action, agents, view.rng)
        actor.act(frame, noise, memory)
        return self.action_scale.to_env(frame.actions)

    def _recall(self, view: View, frame: Decisions) -> Array:
        """The recurrent state [env, agent, width]; `frame.resets` marks where it is stale."""
        shape = (*view.acting.shape, self.memory_width)
        if not self.memory_width:
            return np.empty(shape, self.floats)
        new_episode = (view.episode_step == 0)[:, None]
        frame.resets[...] = new_episode | view.terminated | view.truncated | ~view.acting
        if "gru" not in view.memory:
            view.memory["gru"] = np.zeros(shape, self.floats)
        return view.memory["gru"]

    def observe(self, view: View) -> None:
        self.rollout.add_outcome(view)
        self.update_due = self.rollout.full

    def abandon(self, envs: Array) -> None:
        self.rollout.abandon(envs)

    def update(self) -> dict[str, float]:
        index = self._index(self.rollout.length)
        minibatches = self._minibatches(index)
        valid = self.rollout.decisions.valid.reshape(-1)
        counts = np.array([self.rollout.env_steps, *(valid[m].sum() for m in minibatches)], float)
        self.setup.group.sum(counts)
        env_steps, *sizes = counts.tolist()
        filled = [(m, size) for m, size in zip(minibatches, sizes, strict=True) if size]
        numbers = self._learn(index, filled) if filled else {}
        self.env_steps += int(env_steps)
        self.rollout.clear()
        return numbers

    def _learn(self, index: Array, minibatches: list[tuple[Array, float]]) -> dict[str, float]:
        batch, lr = self._batch(index), self._scheduled("lr")
        totals = self.trainer.train(batch, minibatches, self._objective(), lr)
        self.setup.group.sum(totals)
        # Only from here on is anything read back from the device.
        self.rollout.memory[1] = batch.next_critic_memory.cpu().numpy()
        means = totals / sum(size for _, size in minibatches)
        numbers = dict(zip(LOSS_NAMES, means.tolist(), strict=True))
        self.check_finite(numbers | {"the sum of its weights": self.optimiser.weights.sum().item()})
        return numbers | {"lr": lr}

    def _index(self, length: int) -> Array:
        """The valid rows of the first frames; with a GRU, each agent that has any as a column."""
        valid = self.rollout.decisions.valid[:length].reshape(length, -1)
        if not self.memory_width:
            return np.flatnonzero(valid)[None]
        return np.arange(valid.size).reshape(valid.shape)[:, valid.any(0)]

    def _minibatches(self, index: Array) -> list[Array]:
        minibatches = []
        for _ in range(self.cfg.epochs):
            shuffled = index.take(self.setup.rng.permutation(index.shape[1]), axis=1)
            minibatches += np.array_split(shuffled, self.cfg.minibatches, axis=1)
        return minibatches

    def _objective(self) -> Objective:
        clip, entropy_coef = self._scheduled("clip"), self._scheduled("entropy_coef")
        return Objective(clip, self.cfg.value_coef, entropy_coef)

    def _scheduled(self, name: str) -> float:
        start, end = getattr(self.cfg, name), getattr(self.cfg, f"{name}_end")
        if end is None:
            return start
        return schedules.linear(start, end, self.env_steps, self.cfg.schedule_steps)

    def _batch(self, index: Array) -> Batch:
        """The rollout on the device, with advantages and targets from up-to-date statistics."""
        cfg, group = self.cfg, self.setup.group
        batch = load_batch(self.rollout, self.critic, cfg.share_encoder)
        if cfg.normalise_obs:
            self.actor.update_statistics(batch, index, group)
            if not cfg.share_encoder:
                self.critic.update_statistics(batch, index, group)
        everything = self._index(self.rollout.length + 1)
        steps = evaluate(self.rollout, batch, everything, self.critic, self.value_scale, cfg)
        target, advantage = (x.reshape(-1, 1) for x in self._estimate(steps, batch, index))
        valid = batch.valid[: len(target)]
        if cfg.normalise_values:
            self.value_scale.update(target, valid, group)
        if cfg.normalise_advantages:
            _, mean, variance = (x.to(self.dtype) for x in moments(advantage, valid, group))
            advantage = (advantage - mean) / (variance.sqrt() + MIN_SPREAD)
        batch.target, batch.advantage = self.value_scale.standardise(target)[:, 0], advantage[:, 0]
        return batch

    def _estimate(self, steps: Steps, batch: Batch, index: Array) -> tuple[Tensor, Tensor]:
        """The critic's targets and the actor's advantages, [time, env * agent]."""
        advantage = returns.gae(*steps, self.cfg.gae_lambda)
        return steps.value + advantage, advantage


class MAPPO(PPO):
    """PPO with `central_critic` on by default."""
