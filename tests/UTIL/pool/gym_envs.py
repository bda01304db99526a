"""Gymnasium envs for the tests of FoldedVectorEnv. Workers import this, so it stays light."""

import ctypes
import os
import signal
import time
from copy import deepcopy

import gymnasium
import numpy as np
from gymnasium import spaces

BOX = spaces.Box(-1, 1, (2,))
NESTED = spaces.Dict(
    image=spaces.Box(0, 255, (2, 2, 3), np.uint8),
    rest=spaces.Tuple(
        [
            spaces.Discrete(3, start=-1),
            spaces.MultiDiscrete([2, 4]),
            spaces.MultiBinary(3),
            spaces.Box(0, 1, (), np.float64),
        ]
    ),
)
RAGGED = spaces.Dict(word=spaces.Text(5), steps=spaces.Sequence(BOX), place=BOX)


def exactly(value):
    """A value with its types, as one object that batching leaves alone."""
    if isinstance(value, dict):
        return exactly(list(value.items()))
    if isinstance(value, list | tuple):
        return type(value), *map(exactly, value)
    return type(value), np.asarray(value).dtype.str, np.asarray(value).tolist()


class Noise(gymnasium.Env):
    """Random outcomes. Its infos vary in keys and types, and echo exactly what it was given."""

    metadata = {"render_modes": ["ansi"]}
    render_mode = "ansi"

    def __init__(self, space=BOX, name="noise"):
        self.observation_space, self.action_space = deepcopy(space), deepcopy(space)
        self.name = name

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1 << 30)))
        return self.observation_space.sample(), {"options": repr(options)}

    def step(self, action):
        draw = self.np_random.random(5)
        reward = [1, np.float32(0.1), np.array(0.25)][int(3 * draw[0])]
        info = self.info(action, draw[1], draw[2])
        return self.observation_space.sample(), reward, draw[3] < 0.15, draw[4] < 0.15, info

    def info(self, action, kind, number):
        extra = {"deep": {"array": np.full(2, number)}, "n": 1} if kind < 0.3 else {"n": number}
        return {"action": exactly(action), **extra}

    def render(self):
        return self.name

    def greet(self, greeting, name=""):
        return f"{greeting} {self.name}{name}"


class Numbers(Noise):
    """Infos of numbers alone, mostly alike from env to env, as MuJoCo's and Atari's are."""

    def info(self, action, kind, number):
        if kind < 0.05:
            return {}
        return {"x": 1 if kind > 0.9 else float(number), "y": np.float32(number), "z": True}


class Counter(gymnasium.Env):
    """Counts to 2 in one array that it reuses, and keeps its actions. May fail on its steps."""

    observation_space = action_space = spaces.Box(0, 9, (1,))

    def __init__(self, trouble=None):
        self.count, self.actions, self.trouble = np.zeros(1, np.float32), [], trouble

    def reset(self, *, seed=None, options=None):
        self.count[:] = 0
        return self.count, {"count": self.count}

    def step(self, action):
        match self.trouble:
            case "raises":
                raise KeyError("lost count")
            case "segfaults":
                ctypes.string_at(0)
            case "interrupts":
                time.sleep(0.2)
                os.kill(os.getppid(), signal.SIGUSR1)
                time.sleep(0.2)
            case float(seconds):
                time.sleep(seconds)
        self.actions.append(action)
        self.count += 1
        return self.count, 1.0, self.count[0] == 2, False, {"count": self.count}
