"""hunter_invader against a plain statement of its rules."""

import numpy as np
import pytest
from numpy.linalg import norm

from tests.MISSION.rig import Rig

MOVES = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])


class Rules:
    def __init__(self, world):
        invaders = np.array([row for row in world["invaders"].tolist() if not row[5]])
        self.hunters = np.array(world["hunters"].tolist())
        self.invaders, self.goals = invaders[:, :3], invaders[:, 3:]

    def gaps(self):
        return norm(self.invaders - self.hunters[:, None], axis=-1)

    def step(self, actions):
        before = self.gaps().min(1)
        self.hunters = np.clip(self.hunters + 0.05 * MOVES[actions], [-2.5, -2.5, 0], 2.5)
        progress = before - self.gaps().min(1)
        way = self.goals - self.invaders
        self.invaders += 0.025 * way / norm(way, axis=1, keepdims=True)
        stopped = (self.gaps() < 0.2).sum(0) >= 3
        self.invaders, self.goals = self.invaders[~stopped], self.goals[~stopped]
        breached = (norm(self.goals - self.invaders, axis=1) < 0.12).any()
        outcome = -1 if breached else int(stopped.all())
        return 0.2 * progress + 0.2 * stopped.sum() + outcome, outcome

    def row(self, hunter):
        own, invaders, mates = self.hunters[hunter], np.zeros((5, 7)), np.zeros((4, 5))
        close = (self.gaps() < 0.2).sum(0)
        for slot, at, goal, held in zip(invaders, self.invaders, self.goals, close, strict=False):
            slot[:] = 1, *(at - own) / norm(at - own), norm(at - own), norm(goal - at), held / 3
        others = sorted(np.delete(self.hunters, hunter, axis=0) - own, key=norm)
        for slot, offset in zip(mates, others, strict=False):
            slot[:] = 1, *offset / norm(offset), norm(offset)
        return [*own, *invaders.flat, *mates.flat]


@pytest.mark.parametrize(("player", "n_hunter", "outcome"), [("clumsy", 15, 1), ("random", 4, -1)])
def test_the_kernel_follows_the_rules(player, n_hunter, outcome):
    rig, outcomes = Rig("hunter_invader", n_hunter=n_hunter), set()
    team = rig.teams[0]
    for _ in range(90):
        rules = Rules(rig.world())
        rig.step(getattr(rig, player))
        reward, ending = rules.step(team.actions[0, :, 0])
        np.testing.assert_allclose(team.reward[0], reward, atol=1e-5)
        assert team.terminated.all() == rig.arrays.done[0] == (ending != 0)
        seen = team.final_obs if ending else team.obs
        np.testing.assert_allclose(seen[0], [rules.row(h) for h in range(n_hunter)], atol=1e-4)
        if ending:
            assert (rig.arrays.rank[0, 0] == 0) == (ending == 1)
            outcomes.add(ending)
    assert outcome in outcomes


@pytest.mark.parametrize(("close", "stopped"), [(2, False), (3, True)])
def test_it_takes_three(close, stopped):
    rig = Rig("hunter_invader")
    invader = rig.tables["invaders"][0, 0]
    rig.tables["hunters"][0, :close] = invader.tolist()[:3]
    rig.step(lambda team: 0)
    assert invader["stopped"] == stopped


def test_the_script_wins_and_random_does_not():
    rig = Rig("hunter_invader", 100)
    rig.play(rig.script)
    assert (rig.arrays.rank == 0).mean() > 0.95
    rig.play(rig.random)
    assert (rig.arrays.rank == 0).mean() < 0.05
