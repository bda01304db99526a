"""From a rollout to what the return estimators take: where each step led, and its worth."""

import math

import numpy as np
import torch
from torch import Tensor

from ALGORITHM.common.normalisers import Normaliser
from ALGORITHM.ppo.batch import Batch, Inputs, Steps
from ALGORITHM.ppo.foundation import ActorCriticSettings
from ALGORITHM.ppo.rollout import Rollout
from ALGORITHM.ppo.torch_path import Critic, Network
from UTIL.spaces import Array


def load_batch(rollout: Rollout, network: Network, share_encoder: bool) -> Batch:
    """All of the rollout's frames, the one after its last step included."""
    decisions = rollout.decisions
    arrays = {name: _merged(getattr(decisions, name), 3) for name in decisions.saved}
    arrays["context"] = _merged(rollout.contexts, 2)
    if rollout.stacks:
        arrays["obs"], arrays["stacks"] = (
            rollout.stacks.joined(),
            _merged(rollout.stacks.numbers, 2),
        )
    arrays["actor_memory"], arrays["critic_memory"] = rollout.memory[[0, 0 if share_encoder else 1]]
    if not rollout.memory.size:  # without a GRU, any row can start a column
        arrays["actor_memory"] = arrays["critic_memory"] = arrays["log_prob"][:, None][:, :0]
    return Batch(**dict(zip(arrays, network.upload(*arrays.values()), strict=True)))


def evaluate(
    rollout: Rollout,
    batch: Batch,
    index: Array,
    critic: Critic,
    scale: Normaliser,
    cfg: ActorCriticSettings,
) -> Steps:
    """`index` covers the valid rows of every frame. Also sets `batch.next_critic_memory`."""
    length = rollout.length
    valid = rollout.decisions.valid.reshape(length + 1, -1)
    continues = valid[:-1] & valid[1:] & ~rollout.ended.reshape(length, -1)
    reward = np.where(valid[:-1], rollout.reward.reshape(length, -1), 0)
    rewards, goes_on = critic.upload(reward.clip(-1, 1) if cfg.clip_rewards else reward, continues)

    outputs, states = critic.values(batch, index)
    batch.next_critic_memory = states.unflatten(0, valid.shape)[length - 1]
    values = scale.restore(outputs).view(valid.shape)
    next_value, has_future = values[1:].clone(), goes_on.clone()
    if rollout.cuts:
        rows, final_outputs = _final_outputs(rollout, critic, states)
        next_value.view(-1)[rows] = scale.restore(final_outputs)
        has_future.view(-1).index_fill_(0, rows, True)
    return Steps(rewards, values[:-1], next_value, cfg.gamma * has_future.to(values.dtype), goes_on)


def _final_outputs(rollout: Rollout, critic: Critic, states: Tensor) -> tuple[Tensor, Tensor]:
    """The rows that a time limit cut, and the critic's outputs for their final observations."""
    frames, truncated, obs, context = map(np.concatenate, zip(*rollout.cuts, strict=True))
    n_agents = truncated.shape[1]
    team_rows = (frames[:, None] * n_agents + np.arange(n_agents)).reshape(-1)
    index = np.flatnonzero(truncated)
    rows, cut, final_obs, final_context = critic.upload(team_rows, index, _merged(obs, 2), context)
    resets = torch.zeros_like(rows, dtype=torch.bool)
    memory = states[rows]
    outputs, _ = critic.values(
        Inputs(final_obs, final_context, resets, memory, memory), index[None]
    )
    return rows[cut], outputs[cut]


def _merged(array: Array, axes: int) -> Array:
    return array.reshape(math.prod(array.shape[:axes]), *array.shape[axes:])
