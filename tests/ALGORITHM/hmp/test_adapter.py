import numpy as np
import pytest

from RUNNER import run
from tests.foreign import hmp_algorithm
from tests.helpers import rows, train
from UTIL.errors import RunError

ENV = "tests.foreign.hmp_env->make"
SPY = "tests.foreign.hmp_algorithm->Spy"


def play(folder, teams=(SPY, SPY), env_name=ENV, **overrides):
    """Two envs, whose episodes last 2 and 3 steps; then a test in the first alone."""
    hmp_algorithm.SPIES.clear()
    small = {"num_threads": 2, "n_parallel_frame": 4, "test_epoch": 1, "fold": "inline"}
    return train(folder, env_name, list(teams), **small | overrides), *hmp_algorithm.SPIES


def column(records, key):
    return [np.asarray(record[key]).tolist() for record in records]


def test_the_intel_tells_of_resets_pauses_and_last_observations(tmp_path):
    _, spy, _ = play(tmp_path)
    told = spy.told[:4]
    assert (spy.team, spy.shape, spy.space["act_space"].n) == (0, (2, 2), 5)
    assert told[0]["Team_Name"] == SPY
    assert told[0]["Latest-Obs"].shape == (2, 2, *spy.space["obs_space"].shape) == (2, 2, 2, 2)
    assert column(told, "Current-Obs-Step") == [[0, 0], [1, 1], [0, 2], [0, 0]]
    assert column(told, "Env-Suffered-Reset") == [[1, 1], [0, 0], [1, 0], [1, 1]]
    assert column(told, "ENV-PAUSE") == [[0, 0], [0, 0], [1, 0], [0, 0]]
    assert column(told, "Latest-Reward")[:2] == [[[0, 0]] * 2, [[1, 1]] * 2]
    assert [[info["step"] for info in t["Latest-Team-Info"]] for t in told] == column(
        told, "Current-Obs-Step"
    )
    assert told[2]["Terminal-Obs-Echo"][1] is None
    assert told[2]["Terminal-Obs-Echo"][0][:, 0].tolist() == [[0, 2], [2, 2]]
    assert told[3]["_calls_"].tolist() == [2, 3]


def test_the_hook_follows_each_training_step_and_no_test_step(tmp_path):
    _, spy, _ = play(tmp_path, align_episode=False)
    assert column(spy.hooked, "done") == [[0, 0], [1, 0], [0, 1], [1, 0]]
    assert column(spy.hooked, "reward") == [[[1, 1]] * 2] * 4
    assert spy.hooked[1]["info"][0]["team_ranking"] == [1, 0]
    assert column(spy.told, "Test-Flag") == [False] * 4 + [True] * 2
    assert column(spy.told[4:], "ENV-PAUSE") == [[False, True]] * 2


def test_unity_gives_a_row_a_team(tmp_path):
    _, _, spy = play(tmp_path, mission={"ObsAsUnity": True, "RewardAsUnity": True})
    assert spy.told[1]["Latest-Obs"][:, 0].tolist() == [[1, 1], [1, 1]]
    assert spy.told[1]["Latest-Reward"].tolist() == [1, 1]


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"mt_act_order": "new_method"},
        {"mission": {"n_actions": 0}},
        pytest.param({"mt_parallel": True}, marks=pytest.mark.slow),
    ],
)
def test_two_teams_of_one_class_keep_their_own_values(tmp_path, overrides):
    summary, *_ = play(tmp_path, team0={"choice": 2}, team1={"choice": 4}, **overrides)
    assert [team["return_mean"] for team in summary["teams"]] == [4, 8]
    assert [team["win_rate"] for team in summary["teams"]] == [0, 1]
    assert [team["choice"] for team in rows(tmp_path, "train")[0]["teams"]] == [2, 4]


def test_actions_in_the_other_order_name_the_setting(tmp_path):
    stubborn = "tests.foreign.hmp_algorithm->Stubborn"
    with pytest.raises(RunError, match="mt_act_order"):
        play(tmp_path, [SPY, stubborn], mt_act_order="new_method")


def test_a_fraction_is_refused_as_a_choice_and_passes_where_none_is_declared(tmp_path):
    with pytest.raises(RunError, match=r"Team 1.*gave 1\.5 for a discrete action"):
        play(tmp_path / "declared", team1={"choice": 1.5})
    summary, *_ = play(tmp_path / "free", team1={"choice": 1.5}, mission={"n_actions": 0})
    assert summary["teams"][1]["return_mean"] == 3


def test_it_drives_a_built_in_mission(tmp_path):
    summary, spy = play(tmp_path, [SPY], "classic->CartPole-v1")
    assert spy.told[0]["Latest-Obs"].shape == (2, 1, 4)
    assert 8 <= summary["teams"][0]["return_mean"] <= 11  # always pushing right


def test_state_is_saved_only_where_it_is_offered(tmp_path):
    play(tmp_path, ["tests.foreign.hmp_algorithm->Counting", SPY])
    log = (tmp_path / "run.log").read_text()
    assert "Spy has no state_dict" in log
    assert "Counting has no state_dict" not in log
    assert run(tmp_path, {"test_only": True})["teams"][0]["return_mean"] == 2 * 4
