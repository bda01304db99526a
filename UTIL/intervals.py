"""95% confidence intervals for the results of a test."""

import math

from UTIL.spaces import Array

_Z = 1.959964
_T_FOR_FEW = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571}  # by degrees of freedom


def mean_interval(values: Array) -> list[float] | None:
    """Student's interval, or None for a single value."""
    if len(values) < 2:
        return None
    half = _t_quantile(len(values) - 1) * float(values.std(ddof=1)) / math.sqrt(len(values))
    return [float(values.mean()) - half, float(values.mean()) + half]


def rate_interval(hits: int, trials: int) -> list[float]:
    """Wilson's interval, which stays honest at rates of 0 and 1."""
    centre = (hits + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(hits * (trials - hits) / trials + _Z**2 / 4) / (trials + _Z**2)
    return [centre - half if hits else 0.0, centre + half if hits < trials else 1.0]


def _t_quantile(freedom: int) -> float:
    if freedom in _T_FOR_FEW:
        return _T_FOR_FEW[freedom]
    return _Z + 2.37227 / freedom + 2.82250 / freedom**2 + 2.55585 / freedom**3  # Cornish-Fisher
