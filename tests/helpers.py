"""Starting runs and reading what they leave."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from RUNNER import run

ROOT = Path(__file__).parents[1]
MAIN = [sys.executable, str(ROOT / "main.py")]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


def settings(folder, env_name="classic->CartPole-v1", teams=None, **overrides):
    """A small config as a dict. Sections are given as dicts: `team0={"lr": 0.1}`."""
    sections = {key: value for key, value in overrides.items() if isinstance(value, dict)}
    own = {key: value for key, value in overrides.items() if key not in sections}
    if teams:
        sections["mission"] = {"TEAM_NAMES": teams, **sections.get("mission", {})}
    small = {
        "num_threads": 8,
        "n_parallel_frame": 100,
        "test_epoch": 8,
        "train_time_testing": False,
    }
    fixed = {"env_name": env_name, "logdir": str(folder), "seed": 1, "device": "cpu"}
    return {"global": fixed | small | own, **sections}


def train(folder, *args, **overrides):
    return run(settings(folder, *args, **overrides))


def config_file(folder, *args, **overrides):
    """The same config, as a file beside the run folder."""
    path = Path(f"{folder}.jsonc")
    path.write_text(json.dumps(settings(folder, *args, **overrides)))
    return path


def weights(summary):
    return [team["weights_sha256"] for team in summary["teams"]]


def rows(folder, phase=None):
    lines = (Path(folder) / "metrics.jsonl").read_text().splitlines()
    return [row for row in map(json.loads, lines) if phase in (None, row["phase"])]


def read_json(path):
    return json.loads(Path(path).read_text())


def command(*arguments, **options):
    """`python main.py ...`, run to its end."""
    options = {"capture_output": True, "text": True, "env": ENVIRONMENT} | options
    return subprocess.run([*MAIN, *map(str, arguments)], **options)


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    options = pipes | {"text": True, "env": ENVIRONMENT} | options
    return subprocess.Popen([*MAIN, *map(str, arguments)], **options)


def wait_until(condition, patience_s=120):
    deadline = time.monotonic() + patience_s
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def is_gone(process: psutil.Process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
