"""HMP-style algorithms. `Spy` keeps all that it is told, in `SPIES`."""

import numpy as np

from UTIL.global_config import GlobalConfig

SPIES = []


class AlgorithmConfig:
    choice = 1.0


class Spy:
    def __init__(self, n_agent, n_thread, space, mcv=None, team=None):
        self.shape, self.space, self.mcv, self.team = (n_agent, n_thread), space, mcv, team
        self.told, self.hooked = [], []
        SPIES.append(self)

    def interact_with_env(self, intel):
        self.told.append(dict(intel))
        intel["_hook_"] = self.hooked.append
        intel["_calls_"] = intel.get("_calls_", np.zeros(self.shape[1])) + 1
        self.mcv.rec(AlgorithmConfig.choice, "choice")
        self.mcv.rec_show()
        actions = np.full(self.shape, AlgorithmConfig.choice)
        actions[:, intel["ENV-PAUSE"]] = np.nan
        return actions if GlobalConfig.mt_act_order == "old_method" else actions.T, intel


class Stubborn(Spy):
    """Ignores `mt_act_order`."""

    def interact_with_env(self, intel):
        return np.zeros(self.shape), intel


class Counting(Spy):
    """Plays how often it has been called in training, and can save that."""

    calls = 0

    def interact_with_env(self, intel):
        self.calls += not intel["Test-Flag"]
        return np.full(self.shape, self.calls), intel

    def state_dict(self):
        return {"calls": self.calls}

    def load_state_dict(self, state):
        self.calls = state["calls"]
