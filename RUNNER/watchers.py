"""Chooses the watchers that a run's settings ask for."""

from collections.abc import Callable
from pathlib import Path

from RUNNER.live.picture import FinalPicture
from RUNNER.run_config import RunConfig
from RUNNER.watcher import Watcher


def watchers_for(config: RunConfig, folder: Path, say: Callable[[str], None]) -> list[Watcher]:
    """For a training run. Call it before the pool is made: it may set `mission.rendering`."""
    return [FinalPicture(folder, say)] if config.run.activate_logger else []
