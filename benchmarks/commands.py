"""Whole commands: how soon they answer, and how two trainings share the machine."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.harness import ROOT, Row, figure, in_turn, median_ratio

MAIN = [sys.executable, "main.py"]
FRAMES = 600


def rows() -> Iterator[Row]:
    quick = {"--help": ["--help"], "--check": ["--cfg", "example.jsonc", "--check"]}
    samples = in_turn({name: partial(_seconds, words) for name, words in quick.items()})
    for name, times in samples.items():
        yield Row(
            f"`{name}`, seconds", f"{figure(median(times))} s", "", median(times), at_most=0.5
        )
    pair, alone = in_turn({str(n): partial(_slowest_of, n) for n in (2, 1)}, rounds=5).values()
    yield Row(
        "example.jsonc, the slower of two runs at once",
        f"{figure(median(pair))} steps/s",
        f"alone: {figure(median(alone))} steps/s",
        median_ratio(pair, alone),
        at_least=0.4,
    )


def _seconds(arguments: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run([*MAIN, *arguments], cwd=ROOT, check=True, capture_output=True)
    return time.perf_counter() - start


def _slowest_of(n_runs: int) -> float:
    """Training steps a second, between each run's first and last rows of metrics."""
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(run)) for run in range(n_runs)]
        for process in [_train(folder) for folder in folders]:
            errors = process.communicate()[1]
            if process.returncode:
                raise RuntimeError(errors)
        return min(map(_training_speed, folders))


def _train(folder: Path) -> "subprocess.Popen[str]":
    settings = {
        "logdir": folder,
        "seed": 0,
        "device": "cpu",
        "n_parallel_frame": FRAMES,
        "target_win_rate": "null",
        "test_epoch": 1,
        "train_time_testing": "false",
    }
    command = [*MAIN, "--cfg", "example.jsonc", "--set", *(f"{k}={v}" for k, v in settings.items())]
    return subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def _training_speed(folder: Path) -> float:
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    first, *_, last = (row for row in rows if row["phase"] == "train")
    return (last["env_steps"] - first["env_steps"]) / (last["wall_s"] - first["wall_s"])
