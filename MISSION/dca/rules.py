"""The numbers that dca's kernel, script and scene share."""

import math
from enum import IntEnum

import numpy as np

SPEED = 0.04
TURN = math.pi / 8
HALF_CONE = math.pi / 10
RANGE = 0.3  # in a valley
RANGE_FROM_HEIGHT = 0.15  # more on a hilltop
RELOAD_STEPS = 2
SIGHT = 0.8
HILL_FREQUENCY = 4.0
SPACING = 0.1  # a camp's radius, for each square root of its soldiers
NO_MANS_LAND = 0.7  # between neighbouring camps
MARGIN = 0.3  # behind the camps


class Action(IntEnum):
    HOLD = 0
    FORWARD = 1
    BACK = 2
    LEFT = 3
    RIGHT = 4
    TURN_LEFT = 5
    TURN_RIGHT = 6
    FIRE = 7


# [action, (forward, leftward, turn)]
MOTIONS = np.array(
    [[0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1], [0, 0, 0]]
)
OWN_WIDTH, ENEMY_WIDTH, FRIEND_WIDTH, TEAM_STATE_WIDTH = 13, 8, 4, 4


def camps(sizes: list[int]) -> tuple[float, float]:
    """The radius of the ring on which the teams' camps lie, and the radius of a camp."""
    radius = SPACING * math.sqrt(max(sizes))
    return (radius + NO_MANS_LAND / 2) / math.sin(math.pi / len(sizes)), radius


def extent(sizes: list[int]) -> float:
    return sum(camps(sizes)) + MARGIN
