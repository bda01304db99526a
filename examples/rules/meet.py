"""The tutorial's env: two agents walk on a grid, and are paid when both stand on the flag."""

import numpy as np

from MISSION.rules import Rules
from UTIL.settings import MissionSettings
from UTIL.spaces import ActionSpace, EnvSpec, ObsSpace, TeamSpec

MOVES = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])


class ScenarioConfig(MissionSettings):  # found by this name; the rules read it as self.cfg
    size: int = 5  # Cells on each side of the grid.


class Meet(Rules):
    def spec(self):
        return EnvSpec((TeamSpec("walker", 2, ObsSpace(4), ActionSpace((len(MOVES),))),))

    def setup(self):  # one env's state
        self.flag, self.places = np.zeros(2, int), np.zeros((2, 2), int)

    def reset(self, rng):
        for axis in range(2):
            self.flag[axis] = rng.integers(self.cfg.size)
            for agent in range(2):
                self.places[agent, axis] = rng.integers(self.cfg.size)

    def step(self, actions, rewards, rng):
        for agent in range(2):
            for axis in range(2):
                place = self.places[agent, axis] + MOVES[actions[agent], axis]
                self.places[agent, axis] = min(max(place, 0), self.cfg.size - 1)
        rewards[:] = self.met()
        return self.met()  # the episode is over

    def observe(self, agent, obs):  # own way to the flag, then the team mate's
        for axis in range(2):
            obs[axis] = (self.flag[axis] - self.places[agent, axis]) / self.cfg.size
            obs[2 + axis] = (self.flag[axis] - self.places[1 - agent, axis]) / self.cfg.size

    def winner(self):  # the winning team's number, or -1 for none
        return 0 if self.met() else -1

    def met(self):
        for agent in range(2):
            if self.places[agent, 0] != self.flag[0] or self.places[agent, 1] != self.flag[1]:
                return False
        return True
