"""The learners' tests lean on the returns that the probes state, so those are checked here."""

import numpy as np
import pytest

from tests import probes
from UTIL.arrays import Arrays

PROBES = [
    value
    for value in vars(probes).values()
    if isinstance(value, type) and hasattr(value, "random_return")
]


@pytest.mark.parametrize("probe_class", PROBES)
def test_random_play_scores_what_the_probe_states(probe_class):
    n_envs, rng = 20_000, np.random.default_rng(0)
    probe = probe_class(probe_class.__name__, probes.ScenarioConfig())
    arrays = Arrays.allocate(probe.spec(), n_envs)
    arrays.seed[:], arrays.active[:] = np.arange(n_envs), True
    fold, team, space = (
        probe.make_fold(probe.spec(), arrays, range(n_envs)),
        *arrays.teams,
        probe.action,
    )
    fold.reset()
    total = 0.0
    for _ in range(probe.length):
        assert not arrays.done.any()
        low, high = [0] * len(space.choices) + [*space.low], [*space.choices, *space.high]
        team.actions[:] = rng.uniform(low, high, team.actions.shape)
        team.actions[..., : len(space.choices)] //= 1
        if probe.masked:
            team.actions[..., 0] = (rng.random(team.mask.shape) * team.mask).argmax(-1)
        fold.step()
        total += team.reward.mean()
    assert arrays.done.all()
    assert total == pytest.approx(probe.random_return, abs=0.03)
