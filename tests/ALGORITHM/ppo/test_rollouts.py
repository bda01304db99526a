"""What may, and what may not, reach the weights."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from ALGORITHM.common.nn.rows import split_rows
from ALGORITHM.ppo.foundation import AlgorithmConfig, MAPPOConfig
from tests import probes
from tests.ALGORITHM.ppo.rig import LEARNERS, Rig, Spy
from UTIL.errors import DivergedError, SettingError
from UTIL.spaces import ObsSpace
from UTIL.state import digest, restore

SMALL = {"seeds": range(4), "rollout_steps": 6, "hidden": [8]}
VARIANTS = [
    ("ppo", {}),
    ("mappo", {"normalise_obs": True, "share_weights": False}),
    ("mappo", {"normalise_obs": True, "recurrent": True}),
    ("vtrace", {"recurrent": True, "share_encoder": True}),
]
variants = pytest.mark.parametrize(("name", "settings"), VARIANTS)


class Video(probes.TimeLimit):
    """A stack of the last 3 pictures, whose pixels count the steps."""

    n_agents = 2
    obs = ObsSpace(0, images=((3, 2, 2),), stacked_frames=3)

    def observe(self, key, t):
        ages = np.maximum(t[:, None, None] + np.arange(-2, 1), 0)
        return (10 * ages + self.draw(key, 0 * t, 200)[..., None]).repeat(4, -1)


@variants
def test_junk_in_absent_rows_has_no_effect(name, settings):
    junk, clean = (
        Rig(probe, name, **SMALL, **settings).train(2).digest()
        for probe in (probes.ContinuousMortal, probes.ContinuousMortalWithoutJunk)
    )
    assert junk == clean


@variants
def test_junk_in_paused_envs_has_no_effect(name, settings):
    def learned(junk):
        rig = Rig(probes.Cooperation, name, **SMALL, **settings)
        arrays, observe = rig.envs.arrays, rig.learner.observe
        team = arrays.teams[0]

        def spoil():
            team.obs[1] = team.final_obs[1] = team.reward[1] = arrays.state[1] = junk

        arrays.active[1] = False
        spoil()
        rig.learner.observe = lambda view: (spoil(), observe(view))
        return rig.train(2).digest()

    assert learned(np.nan) == learned(3.0)


@variants
def test_an_abandoned_episode_has_no_effect_and_the_one_before_it_has(name, settings):
    def learned(spoiled_step):
        rig = Rig(probes.MortalWithoutJunk, name, **SMALL, **settings).collect()
        rig.learner._buffer.steps.rewards[spoiled_step, 2] += 5
        rig.learner.abandon(np.arange(4) == 2)
        return rig.update().digest()

    assert learned(4) == learned(5) != learned(3)


def test_a_death_on_the_last_step_counts_its_reward_once():
    class Paid(probes.Mortal):
        def reward(self, key, t, actions):
            return np.outer(t == 1, [0, 7, 0])

    rig = Rig(Paid, seeds=range(1), rollout_steps=2, gamma=0.5, gae_lambda=1, lr=0, reward_scale=1)
    torch.nn.init.zeros_(rig.learner.critic[0].value_head.weight)
    scale = rig.train(1).learner.value_scale
    assert (scale.count, scale.mean) == (4, (3.5 + 7) / 4)
    scale.mean.zero_()
    assert (rig.train(1).learner.value_scale.count, scale.mean) == (8, 0)


@variants
def test_a_rollout_with_no_valid_rows_changes_nothing(name, settings):
    rig = Rig(probes.Mortal, name, **SMALL | {"rollout_steps": 3}, **settings).collect()
    before = rig.weights
    rig.learner.abandon(np.ones(4, bool))
    assert rig.update().numbers == {}
    assert torch.equal(rig.weights, before)
    assert not torch.equal(rig.train(1).weights, before)


@pytest.mark.parametrize("name", ["ppo", "mappo", "a2c"])
@pytest.mark.parametrize("probe", [probes.Mortal, probes.Masks, Video])
def test_the_update_sees_what_the_policy_saw(name, probe):
    rig = Rig(probe, name, **SMALL, recurrent=True, lr=0.05, normalise_obs=False).train(1)
    rig.learner.cfg.lr = 0
    assert rig.train(1).numbers["kl"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("name", "settings"), [*VARIANTS, ("vtrace", {"policy_lag": 2})])
@pytest.mark.parametrize("probe", [probes.ContinuousTimeLimit, Video])
def test_the_declared_state_is_all_the_state(name, settings, probe):
    settings = settings | {"normalise_obs": probe is not Video}
    rig, twin = (Rig(probe, name, **SMALL, **settings) for _ in range(2))
    rig.train(2)
    for _ in range(4):
        rig.envs.step(rig.learner)
    twin.envs = copy.deepcopy(rig.envs)
    restore(twin.learner, copy.deepcopy(rig.state()))
    twin.learner.setup.rng.bit_generator.state = rig.learner.setup.rng.bit_generator.state
    assert twin.train(3).digest() == rig.train(3).digest()


@variants
def test_a_test_changes_nothing(name, settings):
    rig = Rig(probes.Mortal, name, **SMALL, **settings).train(1)
    before = digest(rig.state())
    rig.score()
    assert digest(rig.state()) == before


def test_each_picture_is_stored_once_as_bytes():
    rig, seen = Rig(Video, Spy, **SMALL), []
    for _ in range(6):
        seen.append(rig.envs.view.obs.copy())
        rig.envs.step(rig.learner)
    pictures = rig.learner._buffer.stacks.joined()
    assert np.array_equal(rig.update().learner.seen.obs, seen)
    # One for each of 7 frames, and two more at each of two episodes' starts, for 8 agents.
    assert (pictures.shape, pictures.dtype) == ((8 * (7 + 4), 4), np.uint8)


def test_a_central_critic_reads_images_beside_the_state():
    class WithState(Video):
        state_width = 1

        def state(self, key, t):
            return 2.5

    rig = Rig(WithState, Spy, **SMALL, central_critic=True, normalise_values=False).train(1)
    rollout = rig.learner.seen
    row = rig.learner.critic.inputs(rollout)[0, 1, 1]
    assert row[:4].clone().view(torch.float32).item() == 2.5
    assert torch.equal(row[4:], rollout.obs[0, 1, 1])
    assert rig.numbers["value_loss"] > 0


@pytest.mark.parametrize("share_weights", [True, False])
@pytest.mark.parametrize("agent_ids", [True, False])
@pytest.mark.parametrize("probe", [probes.Mortal, probes.Cooperation, Video])
def test_a_central_critics_statistics_are_those_of_its_valid_rows(probe, agent_ids, share_weights):
    settings = {"agent_ids": agent_ids, "share_weights": share_weights, "normalise_obs": "auto"}
    learner = Rig(probe, Spy, **SMALL, central_critic=True, **settings).train(1).learner
    inputs, valid = learner.critic.inputs, learner.seen.valid
    features = split_rows(inputs(learner.seen), inputs.space)[0]
    for agent, network in enumerate(learner.critic):
        rows = features[valid] if share_weights else features[:, :, agent][valid[:, :, agent]]
        scaler = network.encoder.scaler
        assert scaler.count == len(rows)
        torch.testing.assert_close(scaler.mean, rows.mean(0))
        torch.testing.assert_close(scaler.std, rows.std(0, correction=0).clamp(min=1e-4))


def test_vtrace_acts_with_weights_from_1_to_policy_lag_updates_old():
    rig = Rig(probes.Bandit, "vtrace", **SMALL, policy_lag=3)
    history, lags = [digest(rig.state()["actor"])], []
    for _ in range(7):
        state = rig.train(1).state()
        history.insert(0, digest(state["actor"]))
        lags.append(history.index(digest(state["behaviour"])))
    assert lags == [1, 2, 3, 1, 2, 3, 1]


def test_vtrace_corrects_for_the_policy_that_acted():
    """Choice 1 pays, and the learner takes it a tenth of the time; the actor takes it half."""

    class Coin(probes.Patience):
        cut_short = probes.Probe.cut_short

    rig = Rig(Coin, "vtrace", seeds=range(2000), rollout_steps=1, lr=0, max_rho=5, reward_scale=1)
    torch.nn.init.zeros_(rig.learner.critic[0].value_head.weight)
    rig.learner.actor[0].policy_head.bias.data[:] = torch.tensor([0.9, 0.1]).log()
    mean_target = rig.train(1).learner.value_scale.mean.item()
    assert mean_target == pytest.approx(0.9 * 1 + 0.1 * 3, abs=0.05)


def test_schedules_run_over_their_own_steps():
    rig = Rig(probes.Bandit, **SMALL, lr=0.4, lr_end=0.2, schedule_steps=48)
    assert [rig.train(1).numbers["lr"] for _ in range(4)] == pytest.approx([0.4, 0.3, 0.2, 0.2])


def test_rewards_can_be_clipped():
    rig = Rig(probes.Patience, **SMALL, gamma=0, clip_rewards=True).train(1)
    assert rig.learner.value_scale.mean.item() == pytest.approx(1)


@pytest.mark.parametrize("fast_path", [True, False])
def test_divergence_is_named(fast_path):
    rig = Rig(probes.ContinuousBandit, **SMALL, lr=1e30, fast_path=fast_path)
    with pytest.raises(DivergedError, match=r"team 0's learner \(PPO\) diverged"):
        rig.train(3)


@pytest.mark.parametrize("name", LEARNERS)
def test_float64_reaches_the_weights(name):
    rig = Rig(probes.HybridBandit, name, **SMALL, setup={"float64": True})
    before = rig.weights
    assert rig.train(1).weights.dtype == torch.float64
    assert not torch.equal(rig.weights, before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lr_end": 0}, "lr_end: has no effect without schedule_steps"),
        ({"schedule_steps": 9}, "schedule_steps: has no effect without clip_end or"),
        ({"share_encoder": True, "central_critic": True}, "share_encoder: a central critic"),
        ({"hidden": []}, "hidden: needs at least one layer"),
        ({"normalise_obs": True}, "normalise_obs: has no effect"),
        ({"init_std": 0.1}, "init_std: has no effect"),
        ({"state_dependent_std": True}, "state_dependent_std: .* no continuous"),
        ({"encoder": "attention"}, "encoder: .* entities"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        Rig(probes.Image, **settings)


@pytest.mark.parametrize(("name", "config"), [("ppo", AlgorithmConfig), ("mappo", MAPPOConfig)])
def test_the_memory_estimate_is_close_to_the_rollouts_size(name, config):
    class Wide(probes.Mortal):
        obs = replace(probes.Mortal.obs, features=1000)

        def observe(self, key, t):
            return 1.0

    learner = Rig(Wide, name).learner
    used = learner._buffer.steps.obs.nbytes * (2 if name == "mappo" else 1)  # and the contexts
    assert used < config().memory_needed(learner.setup.spec, 32, 0)["rollout_steps"] < 1.1 * used
