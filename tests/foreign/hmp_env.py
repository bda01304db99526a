"""An HMP-style mission: `tests.foreign.hmp_env->make`."""

import numpy as np


class ScenarioConfig:
    N_TEAM = 2
    N_AGENT_EACH_TEAM = [2, 1]
    AGENT_ID_EACH_TEAM = [[0, 2], [1]]
    TEAM_NAMES = ["random", "random"]
    RewardAsUnity = False
    ObsAsUnity = False
    ActAsUnity = False
    n_actions = 5
    time_limit = False
    ranking = [1, 0]


class Env:
    """Env `rank` lasts `rank + 2` steps. A row observes [[row, step], [rank, a global draw]]."""

    def __init__(self, rank):
        self.rank = rank

    def reset(self):
        self.t = 0
        return self.observe(), {"step": 0}

    def step(self, actions):
        assert actions.shape == (3,)
        self.t += 1
        done, info = self.t == self.rank + 2, {"step": self.t}
        if done:
            info |= {"team_ranking": ScenarioConfig.ranking}
            info |= {"TimeLimit.truncated": ScenarioConfig.time_limit}
        reward = [actions[0] + actions[2], actions[1]] if ScenarioConfig.RewardAsUnity else actions
        return self.observe(), reward, done, info

    def observe(self):
        rows = range(2 if ScenarioConfig.ObsAsUnity else 3)
        return np.array([[[row, self.t], [self.rank, np.random.rand()]] for row in rows])


def make(env_id, rank):
    return Env(rank)
