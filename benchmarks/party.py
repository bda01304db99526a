"""The joint peak memory of three runs with large updates, in one party and in none."""

import json
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import psutil

from benchmarks.harness import ROOT, Row, in_turn, ratio_row

RUNS = 3
UPDATES = 2
ROLLOUT_STEPS = 32
SAMPLE_EVERY_S = 0.02


def joint_peak_gb(party: str) -> float:
    """The largest sum of the runs' resident sizes."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        processes = [stack.enter_context(_start(Path(folder), n, party)) for n in range(RUNS)]
        peak = 0
        while any(process.poll() is None for process in processes):
            with suppress(psutil.Error):
                live = [process for process in processes if process.poll() is None]
                peak = max(peak, sum(process.memory_info().rss for process in live))
            time.sleep(SAMPLE_EVERY_S)
        if any(process.returncode for process in processes):
            raise RuntimeError("a run of the party benchmark failed")
    return peak / 1e9


def _start(folder: Path, seed: int, party: str) -> psutil.Popen:
    """PPO on cargo, with each rollout as one batch through a wide layer."""
    settings = {
        "logdir": str(folder / str(seed)),
        "seed": seed,
        "device": "cpu",
        "gpu_party": party,
        "num_threads": 32,
        "fold": "inline",
        "align_episode": False,
        "n_parallel_frame": UPDATES * ROLLOUT_STEPS + 1,
        "train_time_testing": False,
        "test_epoch": 1,
        "learner_threads": 1,
    }
    ppo = {"hidden": [1024], "rollout_steps": ROLLOUT_STEPS, "epochs": 1, "minibatches": 1}
    config = folder / f"{seed}.jsonc"
    config.write_text(json.dumps({"global": settings, "team0": ppo | {"fast_path": False}}))
    command = [sys.executable, "-m", "RUNNER", "--cfg", str(config)]
    return psutil.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL)


def rows() -> Iterator[Row]:
    sides = {"party": uuid.uuid4().hex, "no party": "off"}
    samples = in_turn(
        {side: partial(joint_peak_gb, name) for side, name in sides.items()}, rounds=5
    )
    work = f"Joint peak memory of {RUNS} PPO runs in one party, on the CPU"
    yield ratio_row(work, samples.pop("party"), samples, unit="GB", lower_is_better=True)
