import gymnasium
import numpy as np
import pytest

from MISSION.classic.mission import TASKS
from tests.MISSION.rig import Rig

SOLVED = dict(zip(TASKS, [500, -180, -100, -130, 90], strict=True))


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("player", ["random", "clumsy"])
def test_step_for_step_against_gymnasium(name, player):
    rig, env = Rig(f"classic->{name}"), gymnasium.make(name)
    ours, episodes = rig.teams[0], 0
    env.reset(seed=0)
    while episodes < 2:
        # Each step starts from our state: Acrobot is chaotic, and would grow any rounding.
        env.unwrapped.state = np.array(rig.tables["body"][0, 0].tolist())
        rig.step(getattr(rig, player))
        action = ours.actions[0, 0]
        obs, reward, terminated, truncated, _ = env.step(action.reshape(env.action_space.shape))
        assert (ours.terminated[0, 0], rig.arrays.done[0]) == (terminated, terminated or truncated)
        seen = ours.final_obs if rig.arrays.done[0] else ours.obs
        np.testing.assert_allclose(seen[0, 0], obs, rtol=1e-6, atol=1e-7)
        assert ours.reward[0, 0] == pytest.approx(reward, rel=1e-6)
        if rig.arrays.done[0]:
            env.reset()
            episodes += 1


@pytest.mark.parametrize("name", TASKS)
def test_episodes_start_as_in_gymnasium(name):
    env = gymnasium.make(name)
    theirs = np.array([env.reset(seed=seed)[0] for seed in range(1000)])
    ours = Rig(f"classic->{name}", 1000).teams[0].obs[:, 0]
    ours, theirs = (np.quantile(obs, [0, 0.1, 0.9, 1], axis=0) for obs in (ours, theirs))
    assert (abs(ours - theirs) <= 0.06 * np.ptp(theirs, axis=0)).all()


@pytest.mark.parametrize(("name", "at_least"), SOLVED.items())
def test_the_script_solves_the_task(name, at_least):
    rig = Rig(f"classic->{name}", 64)
    assert rig.play(rig.script).mean() >= at_least
    assert rig.stat("solved").mean() > 0.95
