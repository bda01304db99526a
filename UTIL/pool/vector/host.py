"""The worker's side of a FoldedVectorEnv: some Gymnasium envs, stepped as SyncVectorEnv does."""

import contextlib
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate

from UTIL.arrays import Allocator
from UTIL.pool.shared import SharedBlock
from UTIL.pool.vector.buffers import Buffers, cut
from UTIL.pool.vector.infos import Columns, Entries, pack
from UTIL.spaces import Array

Env = gymnasium.Env[Any, Any]
Reply = tuple[Entries | Columns, list[Any]] | None  # infos, and observations that are not shared


def busy_flags(folds: Sequence[range], zeros: Allocator) -> list[Array]:
    """An array a fold, so that workers do not write to one cache line."""
    return [zeros((len(envs),), np.bool_) for envs in folds]


class EnvHost:
    """The envs of `folds[index]`. Call `share` before `reset`."""

    def __init__(
        self,
        env_fns: Sequence[Callable[[], Env]],
        folds: Sequence[range],
        index: int,
        flags: SharedBlock,
        autoreset_mode: AutoresetMode,
    ) -> None:
        self._ids = folds[index]
        self._rows = slice(self._ids.start, self._ids.stop)
        self._busy = flags.carve(partial(busy_flags, folds))[index].data
        self._idle = np.zeros(len(env_fns), np.bool_).data  # clears the mark of an env that raised
        self._same_step = autoreset_mode == AutoresetMode.SAME_STEP
        self._envs = [env_fn() for _, env_fn in self._each(env_fns)]
        self._obs: list[Any] = [None] * len(env_fns)
        # Private, and copied out once a step: neighbouring folds' rows share cache lines.
        self._reward = np.zeros(len(env_fns))
        self._terminated = np.zeros(len(env_fns), np.bool_)
        self._truncated = np.zeros(len(env_fns), np.bool_)

    def describe(self) -> list[tuple[Any, ...]]:
        return [
            (e.observation_space, e.action_space, e.metadata, e.render_mode) for e in self._envs
        ]

    def share(
        self,
        block: SharedBlock,
        allocate: Callable[[Allocator], Buffers],
        obs_space: gymnasium.Space[Any],
        action_shape: tuple[int, ...],
    ) -> None:
        self._buffers = buffers = block.carve(allocate)
        self._obs_space = obs_space
        self._shared_obs = None if buffers.obs is None else cut(buffers.obs, self._rows)
        self._action_shape = action_shape

    def reset(self, seeds: Sequence[int | None], mask: Sequence[bool], options: Any) -> Reply:
        entries = []
        for row, env in self._each(self._envs):
            if mask[row]:
                self._obs[row], info = env.reset(seed=seeds[row], options=options)
                self._terminated[row] = self._truncated[row] = False
                entries.append((self._ids[row], info))
        return self._publish(entries)

    def step(self, actions: Sequence[Any] | Array | None = None) -> Reply:
        if actions is None:  # a copy, since an env may keep its action
            actions = self._buffers.actions(self._action_shape)[self._rows].copy()
        obs, reward, busy = self._obs, self._reward, self._busy
        terminated, truncated, same_step = self._terminated, self._truncated, self._same_step
        ended = (terminated | truncated).tolist()
        busy[:] = self._idle
        entries: Entries = []
        for row, (env, action) in enumerate(zip(self._envs, actions, strict=True)):
            busy[row] = True
            if ended[row] and not same_step:
                obs[row], info = env.reset()
                reward[row] = terminated[row] = truncated[row] = False
            else:
                obs[row], reward[row], terminated[row], truncated[row], info = env.step(action)
                if same_step and (terminated[row] or truncated[row]):
                    final = {"final_obs": obs[row], "final_info": info}
                    entries.append((self._ids[row], deepcopy(final)))  # reset may reuse the arrays
                    obs[row], info = env.reset()
            if info:
                entries.append((self._ids[row], info))
            busy[row] = False
        return self._publish(entries)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        results = []
        for _, env in self._each(self._envs):
            found = env.get_wrapper_attr(name)
            results.append(found(*args, **kwargs) if callable(found) else found)
        return results

    def set_attr(self, name: str, values: Sequence[Any]) -> None:
        for row, env in self._each(self._envs):
            env.set_wrapper_attr(name, values[row])

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _each(self, items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """`enumerate`, with each env marked busy for its turn."""
        self._busy[:] = self._idle
        for row, item in enumerate(items):
            self._busy[row] = True
            yield row, item
            self._busy[row] = False

    def _publish(self, entries: Entries) -> Reply:
        buffers, rows = self._buffers, self._rows
        buffers.reward[rows] = self._reward
        buffers.terminated[rows] = self._terminated
        buffers.truncated[rows] = self._truncated
        if self._shared_obs is None:
            return pack(entries, self._ids), self._obs
        concatenate(self._obs_space, self._obs, self._shared_obs)
        return (pack(entries, self._ids), []) if entries else None


def registry_copier() -> Callable[[], None]:
    """Gives a worker the env ids that this process has registered, as a fork would have them."""
    specs = []
    for spec in gymnasium.registry.values():
        with contextlib.suppress(Exception):  # only matters if it is used, and `make` then says so
            specs.append(cloudpickle.dumps(spec))
    return partial(_register, specs)


def _register(pickled_specs: list[bytes]) -> None:
    # A package that registers its envs does so again when the worker imports it.
    warnings.filterwarnings("ignore", ".*Overriding environment")
    for pickled in pickled_specs:
        with contextlib.suppress(Exception):
            spec = pickle.loads(pickled)
            gymnasium.registry[spec.id] = spec
