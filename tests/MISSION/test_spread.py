import numpy as np
import pytest

from tests.MISSION.rig import Rig


def copy_into(env, world):
    theirs = env.unwrapped.world
    for agent, at, speed in zip(
        theirs.agents, world["positions"], world["velocities"], strict=True
    ):
        agent.state.p_pos, agent.state.p_vel = np.array(at.tolist()), np.array(speed.tolist())
    for landmark, at in zip(theirs.landmarks, world["landmarks"], strict=True):
        landmark.state.p_pos = np.array(at.tolist())


@pytest.mark.parametrize(("n", "ratio", "continuous"), [(3, 0.5, False), (6, 0.2, True)])
def test_whole_episodes_against_mpe2(n, ratio, continuous):
    mpe2 = pytest.importorskip("mpe2.simple_spread_v4")
    env = mpe2.parallel_env(N=n, local_ratio=ratio, continuous_actions=continuous)
    rig = Rig("spread", n_agent=n, local_ratio=ratio, continuous_actions=continuous)
    ours, collisions = rig.teams[0], 0
    for episode in range(8):
        env.reset(seed=episode)
        copy_into(env, rig.world())
        while env.agents:
            rig.step(rig.random)
            actions = ours.actions[0] if continuous else ours.actions[0, :, 0]
            obs, reward, ended, cut, _ = env.step(dict(zip(env.agents, actions, strict=True)))
            seen = ours.final_obs if rig.arrays.done[0] else ours.obs
            np.testing.assert_allclose(seen[0], list(obs.values()), atol=1e-4)
            np.testing.assert_allclose(ours.reward[0], list(reward.values()), atol=1e-4)
            assert ours.terminated[0].tolist() == list(ended.values())
            assert ours.truncated[0].tolist() == list(cut.values())
        collisions += rig.stat("collisions")[0]
    assert collisions > 0


def test_entity_rows_hold_the_same_offsets():
    flat, entities = (Rig("spread", entity_observations=on).teams[0].obs for on in (False, True))
    slots = entities[..., 4:].reshape(1, 3, 5, 3)
    np.testing.assert_array_equal(slots[..., 1:].reshape(1, 3, 10), flat[..., 4:14])
    np.testing.assert_array_equal(entities[..., :4], flat[..., :4])


@pytest.mark.parametrize(
    "settings", [{}, {"continuous_actions": True, "entity_observations": True}]
)
def test_returns_of_random_and_script(settings):
    rig = Rig("spread", 512, **settings)
    assert -28 < rig.play(rig.random).mean() < -24
    assert rig.play(rig.script).mean() > -9


def test_agents_on_one_spot_do_no_harm():
    rig = Rig("spread")
    rig.tables["positions"][:] = (0.5, 0.5)
    rig.step(rig.random)
    assert np.isfinite(rig.teams[0].obs).all()
