"""Textbook controllers for the classic tasks. Observations are [env, 1, feature]."""

import numpy as np

from UTIL.spaces import Array
from UTIL.view import View

CART_GAINS = np.array([[0.1], [0.3], [3.0], [0.8]], np.float32)


def balance_pole(view: View) -> Array:
    return (view.obs @ CART_GAINS > 0).astype(np.int32)


def swing_pendulum(view: View) -> Array:
    """Pump in the energy of standing upright, then hold it there."""
    cosine, sine, spin = np.split(view.obs, 3, axis=-1)
    missing_energy = 15 * (1 - cosine) - spin**2 / 2
    pump = missing_energy * np.where(spin < 0, -1, 1)
    hold = -10 * sine - 2 * spin
    return np.clip(np.where(cosine > 0.9, hold, pump), -2, 2).astype(np.float32)


def swing_arm(view: View) -> Array:
    """Torque along the elbow's motion adds energy; against the shoulder's, it swings the arm."""
    shoulder_spin, elbow_spin = view.obs[..., 4:5], view.obs[..., 5:6]
    return np.where(elbow_spin > 2 * shoulder_spin, 2, 0).astype(np.int32)


def rock_car(view: View) -> Array:
    return np.where(view.obs[..., 1:] > 0, 2, 0).astype(np.int32)


def rock_car_gently(view: View) -> Array:
    """Fuel costs by the square, so half throttle for longer is cheaper."""
    return np.where(view.obs[..., 1:] > 0, 0.5, -0.5).astype(np.float32)
