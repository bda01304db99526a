"""`torch_path` again, for MLPs in float32 on the CPU: compiled kernels on torch's own memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ALGORITHM.common.network_settings import encoder_for
from ALGORITHM.common.normalisers import LIMIT, Normaliser
from ALGORITHM.common.optim import CLIP_EPS, Adam
from ALGORITHM.ppo import kernels, torch_path
from ALGORITHM.ppo.batch import LOSS_NAMES, Batch, Inputs, Objective
from ALGORITHM.ppo.foundation import ActorCriticSettings
from ALGORITHM.ppo.model import Tower, by_tower
from ALGORITHM.ppo.relay import Relay
from ALGORITHM.ppo.rollout import Decisions
from UTIL.algorithm import Setup
from UTIL.group import Group
from UTIL.spaces import Array, TeamSpec

# The fewest rows that are worth waking a thread for.
ROWS_TO_TRAIN = 128
ROWS_TO_EVALUATE = 1024
CACHE_LINE = 8  # in doubles


def applies(cfg: ActorCriticSettings, setup: Setup) -> bool:
    obs = setup.spec.obs
    is_mlp = encoder_for(obs, cfg.encoder) == "mlp" and not (obs.images or cfg.recurrent)
    is_plain = setup.device == "cpu" and not setup.float64 and not cfg.share_encoder
    return cfg.fast_path and is_mlp and is_plain and obs.features > 0


class Threads:
    """As many as torch has, asleep between updates. The shares never depend on timing."""

    def __init__(self, n_towers: int) -> None:
        self.n_towers = n_towers
        self.count = torch.get_num_threads()
        self.helpers = ThreadPoolExecutor(self.count)  # started on first use

    def worth_using(self, n_rows: int, fewest: int) -> int:
        return max(1, min(self.count, n_rows // fewest))

    def shares(self, index: Array, fewest: int) -> list[list[Array]]:
        """The rows of `index` [1, n], by thread and tower."""
        n = index.shape[1]
        used = self.worth_using(n, fewest)
        parts = (index[:, i * n // used : (i + 1) * n // used] for i in range(used))
        return [[rows[0] for _, rows in by_tower(part, self.n_towers)] for part in parts]

    def run(self, work: Callable[[int, int, Array], None], index: Array, fewest: int) -> None:
        """Call `work(thread, tower, rows)` on shares of `index` [1, n]."""
        if self.n_towers == 1 and index.shape[1] < 2 * fewest:  # as on most frames
            work(0, 0, index[0])
            return
        shares = self.shares(index, fewest)

        def share(thread: int) -> None:
            for tower, rows in enumerate(shares[thread]):
                work(thread, tower, rows)

        jobs = [self.helpers.submit(share, thread) for thread in range(1, len(shares))]
        share(0)
        for job in jobs:
            job.result()

    @contextmanager
    def helping(self, relay: Relay, n_shares: int) -> Iterator[None]:
        try:
            for share in range(1, n_shares):
                self.helpers.submit(relay.help_with, share)
            yield
        finally:
            relay.close()


def _arguments(tower: Tower, last: list[Tensor], gradient: Array | None) -> tuple[Any, ...]:
    """For a kernel of the tower's hidden layers and `last`, which adds to a flat `gradient`."""
    parameters = [*tower.encoder.parameters(), *last]
    weights = [p.detach().numpy().reshape(-1) for p in parameters]
    if gradient is None:
        gradients = [np.empty(0, np.float32)] * len(weights)
    else:
        gradients = [gradient[p.storage_offset() :][: p.numel()] for p in parameters]
    modules = list(tower.encoder.modules())
    activation = "tanh" if any(isinstance(m, nn.Tanh) for m in modules) else "relu"
    scalers = ((m.mean.numpy(), m.std.numpy(), LIMIT) for m in modules if isinstance(m, Normaliser))
    return weights, gradients, activation, next(scalers, None)


def _actor_kernel(tower: Tower, gradient: Array | None = None) -> kernels.Actor:
    last: list[Tensor] = [*tower.policy_head.parameters(), tower.log_std]
    weights, gradients, activation, scaler = _arguments(tower, last, gradient)
    return kernels.Actor(weights, gradients, activation, scaler, tower.action.choices)


def _critic_kernel(tower: Tower, gradient: Array | None = None) -> kernels.Critic:
    return kernels.Critic(*_arguments(tower, list(tower.value_head.parameters()), gradient))


class Actor(torch_path.Actor):
    """Make it after the optimiser, which moves the weights."""

    def __init__(self, towers: nn.ModuleList, team: TeamSpec) -> None:
        super().__init__(towers, team)
        self.threads = Threads(len(towers))
        self.kernels = [list(map(_actor_kernel, self.towers)) for _ in range(self.threads.count)]

    def act(self, frame: Decisions, noise: Array | None, memory: Array) -> None:
        n = frame.valid.size
        obs, actions = frame.obs.reshape(n, -1), frame.actions.reshape(n, -1)
        mask, log_prob = frame.mask.reshape(n, -1).view(np.uint8), frame.log_prob.reshape(n)
        drawn = None if noise is None else noise.reshape(n, -1)

        def work(thread: int, tower: int, rows: Array) -> None:
            self.kernels[thread][tower].act(rows, obs, mask, drawn, actions, log_prob)

        self.threads.run(work, frame.valid.reshape(n).nonzero()[0][None], ROWS_TO_EVALUATE)


class Critic(torch_path.Critic):
    def __init__(self, towers: nn.ModuleList, team: TeamSpec) -> None:
        super().__init__(towers, team)
        self.threads = Threads(len(towers))
        self.kernels = [list(map(_critic_kernel, self.towers)) for _ in range(self.threads.count)]

    def values(self, inputs: Inputs, index: Array) -> tuple[Tensor, Tensor]:
        obs, context = inputs.obs.numpy(), inputs.context.numpy()
        values = np.zeros(len(obs), np.float32)

        def work(thread: int, tower: int, rows: Array) -> None:
            self.kernels[thread][tower].values(rows, obs, context, values)

        self.threads.run(work, index, ROWS_TO_EVALUATE)
        return torch.from_numpy(values), inputs.critic_memory


class Trainer(torch_path.Trainer):
    """Each share of a minibatch has a gradient of its own, and those are added in their order."""

    def __init__(
        self, actor: torch_path.Actor, critic: torch_path.Critic, optimiser: Adam, group: Group
    ) -> None:
        super().__init__(actor, critic, optimiser, group)
        self.threads = Threads(len(actor.towers))
        self.gradients = np.zeros((self.threads.count, len(optimiser.weights)), np.float32)
        self.actors = [[_actor_kernel(t, own) for t in actor.towers] for own in self.gradients]
        self.critics = [[_critic_kernel(t, own) for t in critic.towers] for own in self.gradients]

    def train(
        self,
        batch: Batch,
        minibatches: Sequence[tuple[Array, float]],
        objective: Objective,
        lr: float,
    ) -> Tensor:
        adam = self.optimiser
        weights, gradient = adam.weights.numpy(), adam.gradient.numpy()
        moments = adam.mean.numpy(), adam.square.numpy()
        settings = adam.max_grad_norm or 0, CLIP_EPS, adam.betas[0], adam.betas[1]
        totals = np.zeros((self.threads.count, len(LOSS_NAMES) + CACHE_LINE))
        loss = kernels.Gradients(self.actors, self.critics, batch, objective, totals)
        n_shares = self.threads.worth_using(max(m.size for m, _ in minibatches), ROWS_TO_TRAIN)
        with self.threads.helping(loss, n_shares):
            for index, count in minibatches:
                self.gradients.fill(0)
                shares = self.threads.shares(index, ROWS_TO_TRAIN)
                loss.add([rows for share in shares for rows in share], 1 / count)
                self.gradients.sum(0, out=gradient)
                self.group.sum(adam.gradient)
                kernels.adam_step(weights, gradient, *moments, *settings, *adam.advance(lr))
        return torch.from_numpy(totals.sum(0)[: len(LOSS_NAMES)])
