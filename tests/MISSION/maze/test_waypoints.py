import pytest

from tests.helpers import train

pytest.importorskip("gymnasium_robotics")

HOOK = [
    [1] * 6,
    [1, "r", 1, 0, 0, 1],
    [1, 0, 1, "g", 0, 1],
    [1, 0, 1, 1, 0, 1],
    [1, 0, 0, 0, 0, 1],
    [1] * 6,
    [1] * 6,
]


@pytest.mark.parametrize("own_map", [{}, {"maze_map": HOOK}])
def test_the_script_reaches_every_goal(tmp_path, own_map):
    mission = {"env_kwargs": {"continuing_task": False} | own_map}
    options = {"test_only": True, "fold": "inline", "num_threads": 2, "test_epoch": 12}
    env_name = "gym->PointMaze_Medium-v3"
    summary = train(tmp_path / "run", env_name, ["script"], mission=mission, **options)
    assert summary["teams"][0]["win_rate"] == 1
