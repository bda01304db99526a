"""Steps all of a fold's gymnax envs in one jitted call."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from UTIL.arrays import UNRANKED, Arrays
from UTIL.fold import Fold
from UTIL.spaces import ActionSpace, Array

Carry = tuple[Any, Any, Any]  # an env's key, state and observation
_BLOCK = {"cpu": 32, "cuda": 1024}  # envs


def obs_shape(env: Any, params: Any) -> tuple[int, ...]:
    """From the observation itself: some envs declare another shape than they give."""
    obs, _ = jax.eval_shape(env.reset, jax.random.PRNGKey(0), params)
    if not hasattr(obs, "shape"):
        return (sum(leaf.size for leaf in jax.tree.leaves(obs)),)
    return tuple(obs.shape)


class GymnaxFold(Fold):
    """Each env carries its own key, so its stream does not depend on the others.

    XLA rounds differently for each batch size. So envs are stepped in blocks of one size, each env
    always in the same place of its block, and idle envs fill the rest.
    """

    def __init__(
        self, env: Any, params: Any, action: ActionSpace, arrays: Arrays, first_id: int, device: str
    ) -> None:
        self._env, self._params, self._action = env, params, action
        self._arrays, self._team = arrays, arrays.teams[0]
        self._device = jax.devices(device)[0]
        block = _BLOCK[device]
        self._own = slice(first_id % block, first_id % block + len(arrays.seed))
        # XLA would compile a loop of one turn differently.
        self._size = max(2, math.ceil(self._own.stop / block)) * block
        self._reset_all = _in_blocks(self._reset_one, block)
        self._step_all = _in_blocks(self._step_one, block)
        self._carry: Any = None

    def reset(self) -> None:
        keys = self._padded(self._arrays.seed.view(np.uint32).reshape(-1, 2))
        self._carry = self._reset_all(jax.device_put(keys, self._device))
        self._team.obs[:, 0] = self._rows(self._carry[2])
        self._team.alive.fill(True)
        self._arrays.rank.fill(UNRANKED)

    def step(self) -> None:
        arrays, team = self._arrays, self._team
        self._carry, final_obs, outcome = self._step_all(
            self._carry, self._padded(team.actions[:, 0]), self._padded(arrays.active)
        )
        team.obs[:, 0] = self._rows(self._carry[2])
        team.reward[:, 0], team.terminated[:, 0], team.truncated[:, 0] = self._rows(outcome).T
        arrays.done[:] = done = team.terminated[:, 0] | team.truncated[:, 0]
        team.final_obs[done, 0] = self._rows(final_obs)[done]

    def get_state(self) -> Array:
        leaves = map(self._rows, jax.tree.leaves(self._carry))
        return np.hstack([leaf.reshape(len(leaf), -1).view(np.uint8) for leaf in leaves])

    def set_state(self, state: Array) -> None:
        keys = np.zeros((self._size, 2), np.uint32)
        shapes, tree = jax.tree.flatten(jax.eval_shape(self._reset_all, keys))
        widths = [shape.size // self._size * shape.dtype.itemsize for shape in shapes]
        columns = np.split(state, np.cumsum(widths)[:-1], axis=1)
        leaves = [
            self._padded(column).view(shape.dtype).reshape(shape.shape)
            for column, shape in zip(columns, shapes, strict=True)
        ]
        self._carry = jax.device_put(jax.tree.unflatten(tree, leaves), self._device)

    def _padded(self, rows: Array) -> Array:
        padded = np.zeros((self._size, *rows.shape[1:]), rows.dtype)
        padded[self._own] = rows
        return padded

    def _rows(self, padded: Any) -> Array:
        return np.asarray(padded)[self._own]

    def _reset_one(self, key: Any) -> Carry:
        key, now = jax.random.split(key)
        obs, state = self._env.reset(now, self._params)
        # Weak types would change after one step, and so compile it twice.
        return key, jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state), _flat(obs)

    def _step_one(self, carry: Carry, row: Any, active: Any) -> tuple[Carry, Any, Any]:
        key, now = jax.random.split(carry[0])
        step = self._env.step(now, carry[1], self._own_action(row), self._params)
        obs, state, reward, terminated, truncated, info = step
        moved = jax.tree.map(
            lambda new, old: jnp.where(active, new, old).astype(old.dtype),
            (key, state, _flat(obs)),
            carry,
        )
        outcome = _flat(
            [reward, terminated, jnp.logical_and(truncated, jnp.logical_not(terminated))]
        )
        return moved, _flat(info["final_observation"]), jnp.where(active, outcome, 0)

    def _own_action(self, row: Any) -> Any:
        if self._action.choices:
            return row[0]
        clipped = jnp.clip(row, np.array(self._action.low), np.array(self._action.high))
        return clipped.reshape(self._env.action_space(self._params).shape)


def _in_blocks(one_env: Callable[..., Any], block: int) -> Callable[..., Any]:
    return jax.jit(lambda *rows: jax.lax.map(lambda row: one_env(*row), rows, batch_size=block))


def _flat(tree: Any) -> Any:
    return jnp.concatenate([jnp.ravel(leaf).astype(jnp.float32) for leaf in jax.tree.leaves(tree)])
