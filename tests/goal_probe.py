"""A probe with goals, and data for it. Name it as `tests.goal_probe->Line`, fold "inline"."""

import numpy as np

from tests.probes import Probe, ScenarioConfig  # noqa: F401 - the router looks for it here
from UTIL.spaces import ActionSpace, ObsSpace

CELLS = 8


class Line(Probe):
    """On a row of cells, a step towards the goal pays 1. Action 0 goes left and 1 right."""

    obs = ObsSpace(3, parts=(("achieved_goal", 1), ("desired_goal", 1), ("observation", 1)))
    action = ActionSpace((2,))
    random_return = 0.5

    def cells(self, key, t):
        here, offset = np.divmod(self.draw(key, t, CELLS * (CELLS - 1)), CELLS - 1)
        return here, (here + 1 + offset) % CELLS

    def observe(self, key, t):
        here, goal = self.cells(key, t)
        return np.stack([here, goal, here], axis=-1)

    def reward(self, key, t, actions):
        here, goal = self.cells(key, t)
        return (actions[..., 0] > 0) == (goal > here)


class ContinuousLine(Line):
    action = ActionSpace(low=(-3.0,), high=(3.0,))


def walks(turn=0.0, length=10, episodes=200, continuous=False):
    """D4RL's columns for walks that turn round at each step with the probability `turn`."""
    rng = np.random.default_rng(0)
    flips = np.where(rng.random((episodes, length)) < turn, -1, 1)
    moves = rng.choice([-1, 1], (episodes, 1)) * flips.cumprod(1)
    cells = [rng.integers(CELLS, size=episodes)]
    for move in moves.T:
        cells.append(np.clip(cells[-1] + move, 0, CELLS - 1))
    path = np.stack(cells, axis=1).astype(np.float32)
    return {
        "observations": path[:, :-1].reshape(-1, 1),
        "next_observations": path[:, 1:].reshape(-1, 1),
        "actions": (2.0 * moves if continuous else moves > 0).reshape(-1, 1),
        "timeouts": np.arange(episodes * length) % length == length - 1,
    }


def team_settings(folder, algorithm, **walk_options):
    """Writes a dataset. With these settings 200 updates solve the probe."""
    np.savez(folder / "walks.npz", **walks(**walk_options))
    shared = {"dataset": str(folder / "walks.npz"), "hidden": [32], "batch_size": 128, "lr": 1e-2}
    own = {"value_hidden": [32], "way_steps": 2, "tau": 0.2, "gamma": 0.9}
    return shared | own if algorithm == "hiql" else shared
