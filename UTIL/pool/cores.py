"""How many cores this process may use, and how envs are shared out among them."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
CORES_VARIABLE = "TEAMFOLD_CORES"  # a sweep tells each run its share


def usable_cores() -> int:
    """The fewest that the CPU affinity, any cgroup quota and TEAMFOLD_CORES allow."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    share = os.environ.get(CORES_VARIABLE, "")
    if share.isdecimal() and int(share):
        cores = min(cores, int(share))
    return min([cores, *(math.ceil(quota) for quota in _quotas())])


def fold_for_cores(n_envs: int) -> int:
    """The fold that gives each usable core one worker."""
    return math.ceil(n_envs / usable_cores())


def split(n_envs: int, fold: int) -> list[range]:
    """The rows of each fold. The last may be shorter."""
    return [range(start, min(start + fold, n_envs)) for start in range(0, n_envs, fold)]


def _quotas() -> Iterator[float]:
    """In cores, for this process's cgroups and their ancestors, in cgroup v2 and v1."""
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (CGROUPS / controllers / level for level in (group, *group.parents)):
            files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
            words = " ".join(_text(folder / name) for name in files).split()
            if len(words) == 2 and words[0].isdigit():  # "max" and -1 mean no limit
                yield int(words[0]) / int(words[1])


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
