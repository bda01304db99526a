"""A fixed number of frames of experience, on the host, written in place."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ALGORITHM.ppo.central import Context
from ALGORITHM.ppo.frame_stacks import FrameStacks, stack_depth
from UTIL.spaces import Array, TeamSpec
from UTIL.state import Stateful
from UTIL.view import View


@dataclass
class Decisions(Stateful):
    """What agents saw and chose: [..., env, agent], then as in `View`. No row holds junk."""

    saved = ("valid", "obs", "mask", "resets", "actions", "log_prob")

    valid: Array  # the agent acted
    obs: Array
    mask: Array  # width 0 where there are no masks
    resets: Array  # recurrent state is cleared before this step
    actions: Array  # as the policy drew them: neither scaled nor clipped
    log_prob: Array

    @classmethod
    def blank(cls, team: TeamSpec, shape: tuple[int, ...], floats: Any) -> Self:
        agents = (*shape, team.n_agents)
        return cls(
            valid=np.zeros(agents, bool),
            obs=np.zeros((*agents, team.obs.width), team.obs.dtype),
            mask=np.zeros((*agents, sum(team.action.choices) if team.masked else 0), bool),
            resets=np.zeros(agents, bool),
            actions=np.zeros((*agents, team.action.width), floats),
            log_prob=np.zeros(agents, floats),
        )

    def at(self, t: int) -> "Decisions":
        """An array with fewer steps than the others is used in a circle."""
        arrays = (getattr(self, name) for name in self.saved)
        return Decisions(*(array[t % len(array)] for array in arrays))

    def see(self, view: View, present: Array) -> None:
        self.valid[...] = present
        self.obs[...] = view.obs
        if np.count_nonzero(present) < present.size:  # several times faster than `all`
            self.obs[~present] = 0
        if view.mask is not None:
            self.mask[...] = view.mask


class Rollout(Stateful):
    """`decisions` and `contexts` have one more frame than `length`, to bootstrap from."""

    saved = (
        *("t", "env_steps", "decisions", "contexts", "reward", "ended"),
        *("stacks", "episode_start", "cuts", "memory"),
    )

    def __init__(
        self,
        team: TeamSpec,
        n_envs: int,
        length: int,
        context: Context | None,
        memory_width: int,
        floats: Any,
    ) -> None:
        self.length = length
        self.context = context
        self.t = 0
        self.env_steps = 0
        self.decisions = Decisions.blank(team, (length + 1, n_envs), floats)
        self.stacks = None
        if (depth := stack_depth(team.obs)) > 1:
            self.stacks = FrameStacks(length + 1, n_envs * team.n_agents, depth)
            self.decisions.obs = Decisions.blank(team, (2, n_envs), floats).obs
        self.frames = [self.decisions.at(t) for t in range(length + 1)]
        width, dtype = (context.space.width, context.space.dtype) if context else (0, np.float32)
        self.contexts = np.zeros((length + 1, n_envs, width), dtype)
        self.reward = np.zeros((length, n_envs, team.n_agents), np.float32)
        self.ended = np.zeros((length, n_envs, team.n_agents), bool)
        self.episode_start = np.zeros(n_envs, np.intp)
        # Where a time limit struck: (time * n_envs + env, truncated, final obs, final context).
        self.cuts: list[tuple[Array, Array, Array, Array]] = []
        # The actor's and the critic's recurrent state before the first frame.
        self.memory = np.zeros((2, n_envs * team.n_agents, memory_width), floats)

    @property
    def full(self) -> bool:
        return self.t == self.length

    def see(self, view: View, present: Array) -> Decisions:
        """Record what agents see now, and return the frame for their choices."""
        frame = self.frames[self.t]
        frame.see(view, present)
        if self.stacks:
            self.stacks.put(self.t, frame.obs, before=self.decisions.at(self.t - 1).obs)
        if self.context:
            self.contexts[self.t] = self.context.rows(frame.obs, present, view.state)
        return frame

    def add_outcome(self, view: View) -> None:
        self.reward[self.t] = view.reward
        np.logical_or(view.terminated, view.truncated, out=self.ended[self.t])
        if np.count_nonzero(view.truncated):
            self._add_cuts(view)
        self.t += 1
        self.env_steps += int(np.count_nonzero(view.active))
        self.episode_start[view.done] = self.t
        if self.full:
            self.see(view, view.alive & view.active[:, None])

    def abandon(self, envs: Array) -> None:
        frames = np.arange(self.length + 1)[:, None]
        self.decisions.valid[envs & (frames >= self.episode_start)] = False

    def clear(self) -> None:
        self.t = self.env_steps = 0
        self.episode_start[:] = 0
        self.cuts = []

    def _add_cuts(self, view: View) -> None:
        truncated = view.truncated & self.frames[self.t].valid
        envs = np.flatnonzero(truncated.any(-1))
        if not len(envs):
            return
        truncated, done = truncated[envs], view.done[envs, None]
        present = truncated | (view.alive[envs] & ~done)
        obs = np.where(truncated[..., None], view.final_obs[envs], view.obs[envs])
        obs[~present] = 0
        context = self.contexts[0, envs]
        if self.context:
            state = None
            if view.state is not None and view.final_state is not None:
                state = np.where(done, view.final_state[envs], view.state[envs])
            context = self.context.rows(obs, present, state)
        self.cuts.append((self.t * len(view.done) + envs, truncated, obs, context))
