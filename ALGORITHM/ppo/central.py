"""What a central critic sees beside the agent's own observation: one row of context an env."""

from dataclasses import dataclass

import numpy as np

from UTIL.spaces import Array, ObsSpace, TeamSpec


@dataclass(frozen=True)
class Context:
    """The global state or, where there is none, who is present and what each of them observes.

    A row is laid out as an observation of `space` is: the features first, then any images.
    """

    team: TeamSpec
    state_width: int

    @property
    def space(self) -> ObsSpace:
        if self.state_width:
            return ObsSpace(self.state_width)
        n, obs = self.team.n_agents, self.team.obs
        return ObsSpace(n + n * obs.features, n * obs.images)

    @property
    def critic_space(self) -> ObsSpace:
        """The agent's own observation and the context, joined."""
        own, context = self.team.obs, self.space
        return ObsSpace(own.features + context.features, own.images + context.images)

    def rows(self, obs: Array, present: Array, state: Array | None) -> Array:
        """[env, space.width], from `obs` [env, agent, width] that is zero where not `present`."""
        if state is not None:
            return np.where(present.any(-1, keepdims=True), state, 0)
        flags = present.astype(np.float32).view(obs.dtype)
        parts = np.split(obs, [4 * self.team.obs.features], -1) if self.team.obs.images else [obs]
        return np.concatenate([flags, *(part.reshape(len(obs), -1) for part in parts)], -1)
