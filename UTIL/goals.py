"""Finds the named parts, such as goals, in an observation row that was a dict."""

from itertools import accumulate

from UTIL.spaces import ObsSpace

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"  # as Gymnasium's goal envs name them


def columns(space: ObsSpace) -> dict[str, slice]:
    ends = accumulate(width for _, width in space.parts)
    parts = zip(space.parts, ends, strict=True)
    return {key: slice(end - width, end) for (key, width), end in parts}
