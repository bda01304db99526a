"""Keeps each worker on a core of its own, for as long as nothing else wants that core.

When steps are short, Linux often runs two workers on one core while another idles. A worker that
is pinned for good, though, queues behind any other job on its core.
"""

import contextlib
import os
import time
from pathlib import Path

SCHEDULER_STATS = Path("/proc/self/schedstat")  # ns spent running, ns spent queueing, ...
REVIEW_S = 0.05
ROAM_S = 0.01, 2.0  # time away: short after a blip, and longer each time that home is still crowded
CROWDED = 0.75  # time spent queueing for the core, over time spent running


def home_core(index: int, n_workers: int) -> int | None:
    """A worker's own core if the workers fill the cores exactly. Otherwise Linux does better."""
    cores = sorted(os.sched_getaffinity(0)) if SCHEDULER_STATS.exists() else []
    return cores[index] if 1 < n_workers == len(cores) else None


class Placement:
    def __init__(self, home: int) -> None:
        self._home = {home}
        self._anywhere = os.sched_getaffinity(0)
        self._at_home = False
        self._due = 0.0
        self._roam_s = ROAM_S[0]
        self._ran = self._queued = 0

    def review(self) -> None:
        """Cheap enough for every step."""
        now = time.monotonic()
        if now < self._due:
            return
        ran, queued = map(int, SCHEDULER_STATS.read_bytes().split()[:2])
        crowded = queued - self._queued > CROWDED * (ran - self._ran)
        self._ran, self._queued, self._due = ran, queued, now + REVIEW_S
        if not self._at_home:
            self._move(home=True)
        elif crowded:
            self._move(home=False)
            self._due = now + self._roam_s
            self._roam_s = min(4 * self._roam_s, ROAM_S[1])
        else:
            self._roam_s = ROAM_S[0]

    def _move(self, home: bool) -> None:
        self._at_home = home
        with contextlib.suppress(OSError):  # the job's cores may have changed
            os.sched_setaffinity(0, self._home if home else self._anywhere)
