"""The classic tasks, standing upright in the x-z plane. `body` is the env's one record."""

import numpy as np

from MISSION.compiled.shapes import plain, points, shapes
from UTIL.scene import Scene, Shapes
from UTIL.spaces import Array

WOOD, STEEL, GOAL = "#e0a040", "#8a94a6", "#4cb87a"
ROAD_MIDDLE = -0.3


def _links(pivot: Array, angles: list[float]) -> list[Shapes]:
    """A chain of unit links, each at its angle from upright."""
    steps = points(np.sin(angles), 0, np.cos(angles))
    joints = np.vstack([pivot, pivot + steps.cumsum(0)])
    return [
        shapes("link", "line", WOOD, joints[:-1], 0.04, end=joints[1:]),
        shapes("joint", "sphere", 0, joints, 0.08),
    ]


def _stand(top: Array) -> Shapes:
    behind = top + np.array([0, 0.12, 0])
    return shapes("stand", "line", STEEL, behind * [1, 1, 0], 0.02, end=behind)


def cart_pole(body: Array) -> Scene:
    track = shapes("track", "line", STEEL, points(-2.4, 0, 0.01), 0.015, end=points(2.4, 0, 0.01))
    cart = shapes("cart", "box", 0, points(body["x"], 0, 0.17), 0.16)
    pole = _links(points(body["x"], 0, 0.33), [float(body["angle"])])
    return Scene(extent=2.6, shapes=[track, cart, *pole])


def pendulum(body: Array) -> Scene:
    pivot = points(0, 0, 1.15)
    return Scene(extent=2.0, shapes=[_stand(pivot), *_links(pivot, [float(body["angle"])])])


def acrobot(body: Array) -> Scene:
    pivot, upper = points(0, 0, 2.15), np.pi - float(body["shoulder"])
    goal = shapes("goal", "line", GOAL, points(-2, 0, 3.15), 0.015, end=points(2, 0, 3.15))
    arm = _links(pivot, [upper, upper - float(body["elbow"])])
    return Scene(extent=3.6, shapes=[_stand(pivot), goal, *arm])


def _height(x: Array | float) -> Array:
    return 0.25 * (np.sin(3 * x) + 1)


def mountain_car(body: Array, goal: float) -> Scene:
    road = _height(np.linspace(-1, 1, 25) + ROAD_MIDDLE)
    car = points(body["x"] - ROAD_MIDDLE, 0, _height(body["x"]) + 0.06)
    flag = points(goal - ROAD_MIDDLE, 0.15, _height(goal))
    top = flag + np.array([0, 0, 0.25])
    return Scene(
        extent=1.0,
        shapes=[
            shapes("car", "sphere", 0, car, 0.06),
            shapes("flagpole", "line", STEEL, flag, 0.006, end=top),
            shapes("goal", "cone", GOAL, top, 0.05),
        ],
        terrain=plain(np.tile(road, (len(road), 1))),
    )
