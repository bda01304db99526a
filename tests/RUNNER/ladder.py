"""An env whose every number is known beforehand, and that fails on request."""

import ctypes
import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np


class Ladder(gym.Env):
    """Pays 1 a step. Each env keeps one episode length, which its seed draws from `lengths`.

    Only episodes of the longest length are won. `fault` strikes on step `fault_at` of an env's
    life, once in all if `once` names a file.
    """

    observation_space = gym.spaces.Box(0, np.inf, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, lengths=(5,), redraw=False, wins=True, fault=None, fault_at=0, once=None):
        self.lengths, self.redraw, self.wins = lengths, redraw, wins
        self.fault, self.fault_at, self.once = fault, fault_at, once
        self.life = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None or self.redraw:
            self.length = self.np_random.choice(self.lengths)
        self.height = 0
        if self.fault == "hang in reset" and self.life:
            time.sleep(600)
        return np.array([self.length], np.float32), {}

    def step(self, action):
        self.height += 1
        self.life += 1
        reward = self.strike() if self.life == self.fault_at else 1.0
        ended = self.height == self.length
        info = {"win": self.length == max(self.lengths)} if ended and self.wins else {}
        return np.array([self.length], np.float32), reward, ended, False, info

    def strike(self):
        if self.once:
            try:
                Path(self.once).touch(exist_ok=False)
            except FileExistsError:
                return 1.0
        if self.fault == "raise":
            raise KeyError("a rung broke")
        if self.fault == "exit":
            os._exit(0)
        if self.fault == "segfault":
            ctypes.string_at(0)
        if self.fault == "hang":
            time.sleep(600)
        return float("nan")


gym.register("Ladder-v0", Ladder, disable_env_checker=True)
LADDER = "gym->tests.RUNNER.ladder:Ladder-v0"
