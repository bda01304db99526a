"""A rollout as the update sees it: tensors on the learner's device, one row a decision.

Row (time * n_envs + env) * n_agents + agent. An `index` of rows is a host array [time, n], each
column of which is one agent's steps in order; without recurrence, columns are one step long.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

LOSS_NAMES = ("policy_loss", "value_loss", "entropy", "kl", "clip_fraction")


@dataclass
class Inputs:
    """What the networks read."""

    obs: Tensor  # [row, width], or the pictures that `stacks` numbers
    context: Tensor  # [row // n_agents, width]; width 0 without a central critic
    resets: Tensor  # bool [row]
    actor_memory: Tensor  # [row, width], for the rows that start a column; width 0 without a GRU
    critic_memory: Tensor
    stacks: Tensor | None = field(default=None, kw_only=True)  # [row, depth]

    def observations(self, index: Tensor) -> Tensor:
        return self.obs[index] if self.stacks is None else self.obs[self.stacks[index]].flatten(-2)


@dataclass
class Batch(Inputs):
    valid: Tensor  # bool [row]
    mask: Tensor
    actions: Tensor
    log_prob: Tensor  # [row]; of the action, under the policy that the update starts from
    advantage: Tensor = field(init=False)  # [row]
    target: Tensor = field(init=False)  # [row]; for the critic, in its own units
    next_critic_memory: Tensor = field(init=False)  # for the rollout after this one


class Steps(NamedTuple):
    """The arguments of a return estimator, all [time, env * agent]."""

    reward: Tensor
    value: Tensor
    next_value: Tensor
    discount: Tensor
    continues: Tensor


class Objective(NamedTuple):
    clip: float
    value_coef: float
    entropy_coef: float
