"""An actor-critic's arithmetic in plain torch, for any network on any device.

Nothing here but `act` reads a tensor back, so an update never waits for a GPU.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ALGORITHM.common.optim import Adam
from ALGORITHM.common.transfer import upload
from ALGORITHM.ppo.batch import LOSS_NAMES, Batch, Inputs, Objective
from ALGORITHM.ppo.model import Tower, by_tower
from ALGORITHM.ppo.rollout import Decisions
from UTIL.group import Group
from UTIL.spaces import Array, TeamSpec

CHUNK = 2**23  # input numbers in one pass without gradients


class Network:
    """A team's towers, one for all or one for each agent, as run by torch."""

    def __init__(self, towers: nn.ModuleList, team: TeamSpec) -> None:
        self.towers = [tower for tower in towers if isinstance(tower, Tower)]
        self.team = team
        weight = next(towers.parameters())
        self.device, self.dtype = weight.device, weight.dtype

    def upload(self, *arrays: Array) -> list[Tensor]:
        return upload(arrays, self.device, self.dtype)

    def shares(self, index: Array) -> Iterator[tuple[Tower, Tensor]]:
        for number, share in by_tower(index, len(self.towers)):
            if share.size:
                yield self.towers[number], self.upload(share)[0]

    def rows(self, inputs: Inputs, index: Tensor) -> Tensor:
        return inputs.observations(index)

    def update_statistics(self, batch: Batch, index: Array, group: Group) -> None:
        """Every rank reduces every tower's statistics, whether or not it has rows for it."""
        # Rows with a context can be as wide as the whole team's, so those go in pieces.
        pieces = self.team.n_agents if batch.context.shape[-1] and len(self.towers) == 1 else 1
        for piece in np.array_split(index, pieces, axis=1):
            for number, share in by_tower(piece, len(self.towers)):
                (rows,) = self.upload(share)
                encoder = self.towers[number].encoder
                encoder.update_statistics(self.rows(batch, rows), batch.valid[rows], group)


class Actor(Network):
    @torch.no_grad()
    def act(self, frame: Decisions, noise: Array | None, memory: Array) -> None:
        """Fill in the frame's choices, the likeliest if there is no noise, and advance `memory`."""
        drawn = frame.actions[..., :0] if noise is None else noise
        arrays = self.upload(frame.obs, frame.mask, frame.resets, memory, drawn)
        by_agent = [a.flatten(0, 1).unflatten(0, (-1, len(self.towers))) for a in arrays]
        results = []
        for number, tower in enumerate(self.towers):
            obs, mask, resets, state, own_noise = (a[:, number] for a in by_agent)
            features = tower(obs[None], state, resets[None])[0]
            policy = tower.policy(features, mask)
            actions = policy.mode() if noise is None else policy.sample(own_noise)
            state = features[:, : memory.shape[-1]]
            results.append(torch.cat([actions, policy.log_prob(actions)[:, None], state], -1))
        packed = torch.stack(results, 1).cpu().numpy().reshape(*frame.valid.shape, -1)
        width = self.team.action.width
        frame.actions[...], frame.log_prob[...] = packed[..., :width], packed[..., width]
        memory[...] = packed[..., width + 1 :]

    @torch.no_grad()
    def log_probs(self, batch: Batch, index: Array) -> Tensor:
        """[row]: of the actions taken, under the present weights; 0 outside `index`."""
        log_probs = torch.zeros_like(batch.log_prob)
        for tower, rows in self.shares(index):
            policy = tower.policy(self.features(tower, batch, rows), batch.mask[rows])
            log_probs[rows] = policy.log_prob(batch.actions[rows])
        return log_probs

    def features(self, tower: Tower, inputs: Inputs, index: Tensor) -> Tensor:
        return tower(self.rows(inputs, index), inputs.actor_memory[index[0]], inputs.resets[index])


class Critic(Network):
    @torch.no_grad()
    def values(self, inputs: Inputs, index: Array) -> tuple[Tensor, Tensor]:
        """Values [row] and the recurrent state after each row [row, width]; 0 outside `index`."""
        memory = inputs.critic_memory
        values = memory.new_zeros(len(inputs.resets))
        states = memory.new_zeros(len(inputs.resets), memory.shape[-1])
        size = index.size * (self.team.obs.width + inputs.context.shape[-1])
        for chunk in np.array_split(index, 1 + size // CHUNK, axis=1):
            for tower, rows in self.shares(chunk):
                features = self.features(tower, inputs, rows)
                values[rows] = tower.value(features)
                states[rows] = features[..., : memory.shape[-1]]
        return values, states

    def features(self, tower: Tower, inputs: Inputs, index: Tensor) -> Tensor:
        return tower(self.rows(inputs, index), inputs.critic_memory[index[0]], inputs.resets[index])

    def rows(self, inputs: Inputs, index: Tensor) -> Tensor:
        own = inputs.observations(index)
        if not inputs.context.shape[-1]:
            return own
        context = inputs.context[index // self.team.n_agents]
        if not self.team.obs.images:
            return torch.cat([own, context], -1)
        # Rows with images are bytes, in which all the features come before all the images.
        end = 4 * self.team.obs.features
        if context.is_floating_point():
            return torch.cat(
                [own[..., :end], context.float().view(torch.uint8), own[..., end:]], -1
            )
        split = self.team.n_agents * (4 + end)
        parts = [own[..., :end], context[..., :split], own[..., end:], context[..., split:]]
        return torch.cat(parts, -1)


class Trainer:
    """Takes optimiser steps on the clipped objective of Schulman et al. (2017)."""

    def __init__(self, actor: Actor, critic: Critic, optimiser: Adam, group: Group) -> None:
        self.actor, self.critic, self.optimiser, self.group = actor, critic, optimiser, group

    def train(
        self,
        batch: Batch,
        minibatches: Sequence[tuple[Array, float]],
        objective: Objective,
        lr: float,
    ) -> Tensor:
        """A step for each index, whose loss is a sum over its rows divided by the count beside it.

        Returns this rank's sums, over all the rows, of what `LOSS_NAMES` names.
        """
        totals = batch.log_prob.new_zeros(len(LOSS_NAMES))
        for index, count in minibatches:
            self.optimiser.zero_grad()
            for tower, rows in self.actor.shares(index):
                sums = self._losses(tower, batch, rows, objective.clip)
                policy_loss, value_loss, entropy = sums[:3]
                loss = policy_loss + objective.value_coef * value_loss
                ((loss - objective.entropy_coef * entropy) / count).backward()
                totals += sums.detach()
            self.group.sum(self.optimiser.gradient)
            self.optimiser.step(lr)
        return totals

    def _losses(self, actor: Tower, batch: Batch, rows: Tensor, clip: float) -> Tensor:
        features = self.actor.features(actor, batch, rows)
        policy = actor.policy(features, batch.mask[rows])
        critic = self.critic.towers[self.actor.towers.index(actor)]
        if critic is not actor:
            features = self.critic.features(critic, batch, rows)

        valid, advantage = batch.valid[rows], batch.advantage[rows]
        change = policy.log_prob(batch.actions[rows]) - batch.log_prob[rows]
        change = torch.where(valid, change, 0)
        ratio = change.exp()
        surrogate = torch.min(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
        terms = [
            -surrogate,
            (critic.value(features) - batch.target[rows]).square(),
            policy.entropy(),
            ratio - 1 - change,
            (ratio - 1).abs() > clip,
        ]
        return torch.where(valid, torch.stack(terms), 0).sum((1, 2))
