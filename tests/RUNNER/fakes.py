"""Algorithms whose every number is known beforehand."""

import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np
import torch

from UTIL.algorithm import Algorithm
from UTIL.global_config import GlobalConfig
from UTIL.settings import AlgorithmSettings, Tunable


class AlgorithmConfig(AlgorithmSettings):
    every: Tunable[int] = 10
    signal_at: Tunable[int] = 0
    signal_in_test: Tunable[bool] = False
    diverge_at: Tunable[int] = 0
    exit_at: Tunable[int] = 0
    push: Tunable[int] = 1  # its greedy action
    nan_in: Tunable[str] = "loss"
    stall_file: Tunable[str] = ""
    trace: Tunable[str] = ""


class Clerk(Algorithm):
    """Its weights count what it has observed: agent steps, reward, updates, abandoned envs."""

    policy_state = ("weights",)
    learner_state = ("frames",)

    def __init__(self, cfg, setup):
        super().__init__(cfg, setup)
        self.weights = np.zeros(4)
        self.frames = 0

    def act(self, view):
        if view.testing and self.cfg.signal_in_test:
            os.kill(os.getpid(), signal.SIGTERM)
        return np.full(view.acting.shape, self.cfg.push * view.greedy)

    def observe(self, view):
        assert not view.testing
        self.frames += 1
        self.weights[:2] += view.acting.sum(), view.reward[view.acting].sum()
        self.update_due = self.frames % self.cfg.every == 0
        if self.frames == self.cfg.exit_at:
            sys.exit(0)
        if self.frames == self.cfg.signal_at:
            os.kill(os.getpid(), signal.SIGTERM)

    def update(self):
        if self.cfg.stall_file:
            Path(self.cfg.stall_file).touch()
            time.sleep(600)
        self.weights[2] += 1
        diverged = self.frames == self.cfg.diverge_at
        if diverged:
            self.weights[0] = np.nan
        loss = np.nan if diverged and self.cfg.nan_in == "loss" else 0.5
        return {"loss": loss, "threads": torch.get_num_threads(), "pid": os.getpid()}

    def abandon(self, envs):
        self.weights[3] += envs.sum()


class Gambler(Algorithm):
    """Draws from every global generator and reads its class, as HMP's algorithms do."""

    policy_state = ("weights",)

    def __init__(self, cfg, setup):
        super().__init__(cfg, setup)
        self.weights = torch.rand(2)

    def act(self, view):
        return np.random.randint(2, size=view.acting.shape)

    def observe(self, view):
        self.weights += torch.rand(2) + random.random() + float(view.reward.sum())
        self.update_due = True

    def update(self):
        GlobalConfig.data_logger.rec(7, "seven")
        GlobalConfig.hmap_logger.debug("too fine to be shown")
        if AlgorithmConfig.trace:
            GlobalConfig.hmap_logger.info("%s on %d cores", AlgorithmConfig.trace, self._cores())
        return {"every": AlgorithmConfig.every, "pid": os.getpid()}

    def _cores(self):
        assert GlobalConfig.cfg_ready and not GlobalConfig.manual_gpu_ctl
        return GlobalConfig.machine_info["cores"]


class Eager(Clerk):
    """Updates once before it first acts."""

    def __init__(self, cfg, setup):
        super().__init__(cfg, setup)
        self.update_due, self.frames = True, 1


class Overreaching(Algorithm):
    def act(self, view):
        return np.full(view.acting.shape, 2)


class Transposed(Algorithm):
    def act(self, view):
        return np.zeros(view.acting.shape[::-1], int)


CLERK, GAMBLER = "tests.RUNNER.fakes->Clerk", "tests.RUNNER.fakes->Gambler"


def ledger(folder, name="latest"):
    """What a saved Clerk has counted."""
    stored = torch.load(Path(folder) / "checkpoints" / f"{name}.pt", weights_only=True)
    counts = stored["teams"][0]["state"]["weights"]["__numpy__"].tolist()
    return dict(zip(("steps", "reward", "updates", "abandoned"), counts, strict=True))
