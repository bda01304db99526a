"""One run on two torchrun ranks of one core each, beside one rank of one core."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import ROOT, Row, in_turn, ratio_row

SETTINGS = [
    "num_threads=128",
    "fold=inline",
    "n_parallel_frame=1000",
    "target_win_rate=null",
    "train_time_testing=false",
    "test_epoch=2",
    "report_reward_interval=1",
    "device=cpu",
    "seed=1",
]


def steps_per_s(n_ranks: int) -> float:
    """Of the main job's training, from its first row of metrics to its last."""
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes=1"]
    launcher += [f"--nproc-per-node={n_ranks}", "--master-addr=127.0.0.1"]
    with tempfile.TemporaryDirectory() as scratch:
        job = ["main.py", "--cfg", "example.jsonc", "--set", *SETTINGS, f"logdir={scratch}/run"]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        command = [*(launcher if n_ranks > 1 else [sys.executable]), *job]
        subprocess.run(command, cwd=ROOT, env=environment, check=True, capture_output=True)
        lines = Path(scratch, "run/metrics.jsonl").read_text().splitlines()
    first, *_, last = (row for row in map(json.loads, lines) if row["phase"] == "train")
    return (last["env_steps"] - first["env_steps"]) / (last["wall_s"] - first["wall_s"])


def rows() -> Iterator[Row]:
    samples = in_turn({"two": partial(steps_per_s, 2), "one": partial(steps_per_s, 1)}, rounds=9)
    work = "PPO on cargo, 128 envs, 2 torchrun ranks of one core"
    yield ratio_row(work, samples["two"], {"1 rank": samples["one"]}, at_least=1.7)
