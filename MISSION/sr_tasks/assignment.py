"""Shares agents out among targets, in all envs at once, for the scripts."""

import numpy as np

from UTIL.spaces import Array

ROUNDS = 30
SOFTNESS = 0.04  # in units of distance


def assigned_offsets(offsets: Array, wanted: Array | bool = True) -> Array:
    """Each agent's offset [env, agent, xyz] to its target, from [env, agent, target, xyz].

    Sinkhorn's scaling gives the `wanted` targets [env, 1, target] about equal numbers of agents,
    at about the least total distance.
    """
    distance = np.linalg.norm(offsets, axis=-1).astype(np.float64)
    share = np.exp(-distance / SOFTNESS) * wanted
    tiny = np.finfo(np.float64).tiny
    for _ in range(ROUNDS):
        share /= np.einsum("eat->et", share)[:, None] + tiny
        share /= np.einsum("eat->ea", share)[..., None] + tiny
    return np.take_along_axis(offsets, share.argmax(-1)[..., None, None], axis=2)[:, :, 0]
