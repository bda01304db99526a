"""The networks of an actor-critic."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ALGORITHM.common.distributions import ActionDistribution
from ALGORITHM.common.network_settings import EncoderKind
from ALGORITHM.common.networks import Memory, make_encoder, orthogonal_init
from ALGORITHM.ppo.foundation import ActorCriticSettings
from UTIL.spaces import ActionSpace, Array, ObsSpace

POLICY_GAIN = 0.01  # so that the first policy is close to uniform


class Tower(nn.Module):
    """An encoder, perhaps a GRU, and heads for a policy over `action`, for a value, or for both."""

    def __init__(
        self,
        cfg: ActorCriticSettings,
        obs: ObsSpace,
        kind: EncoderKind,
        action: ActionSpace | None,
        value: bool,
    ) -> None:
        super().__init__()
        self.encoder = make_encoder(obs, kind, cfg.hidden, cfg.activation, cfg.normalise_obs)
        orthogonal_init(self.encoder)
        self.memory = Memory(self.encoder.width, cfg.hidden[-1]) if cfg.recurrent else None
        width = (self.memory or self.encoder).width
        if action:
            self.action = action
            self.policy_head = nn.Linear(width, sum(action.choices) + len(action.low))
            orthogonal_init(self.policy_head, POLICY_GAIN)
            self.log_std = nn.Parameter(torch.full((len(action.low),), math.log(cfg.init_std)))
        if value:
            self.value_head = nn.Linear(width, 1)
            orthogonal_init(self.value_head, 1.0)

    def forward(self, rows: Tensor, state: Tensor, resets: Tensor) -> Tensor:
        """Features [time, n, width], which are also a GRU's states, from rows [time, n, ...]."""
        features = self.encoder(rows)
        return self.memory(features, state, resets) if self.memory else features

    def policy(self, features: Tensor, mask: Tensor) -> ActionDistribution:
        """A mask of width 0 allows everything."""
        outputs = self.policy_head(features)
        return ActionDistribution(
            self.action, outputs, self.log_std, mask if mask.shape[-1] else None
        )

    def value(self, features: Tensor) -> Tensor:
        return self.value_head(features)[..., 0]


def by_tower(index: Array, n_towers: int) -> Iterator[tuple[int, Array]]:
    """Split row numbers [time, n] among one tower for the team, or one for each agent."""
    if n_towers == 1:
        yield 0, index
        return
    agents = index[0] % n_towers
    for agent in range(n_towers):
        yield agent, index[:, agents == agent]
