"""progress.png: drawn when a run ends, and meanwhile by a process of its own if that is wanted."""

import gc
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from RUNNER.pages.charts import Chart, run_charts
from RUNNER.records import Run
from RUNNER.watcher import Watcher
from UTIL.files import PARTIAL_SUFFIX
from UTIL.pool.worker import Worker, close_all

PICTURE = "progress.png"
MAX_CHARTS = 4
POLL_S = 0.5
REST_FACTOR = 25  # the seconds of rest for each second of drawing


def has_display() -> bool:
    return sys.platform == "darwin" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY")))


def no_window(reason: str, folder: Path) -> str:
    return f"draw_mode Native: {reason}, so {folder / PICTURE} is kept fresh instead."


class Picture(Watcher):
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self._folder = folder
        self._say = say

    def close(self) -> None:
        collecting = gc.isenabled()
        gc.disable()  # importing matplotlib would set off sweeps over all of torch's objects
        try:
            _save(Run(self._folder))
        except OSError as error:
            self._say(f"{PICTURE} was not written: {error}")
        finally:
            if collecting:
                gc.enable()


class FreshPicture(Picture):
    def __init__(self, folder: Path, say: Callable[[str], None], window: bool) -> None:
        super().__init__(folder, say)
        self._painter = Worker(partial(_keep_fresh, folder.absolute(), window))

    def close(self) -> None:
        close_all([self._painter])
        for half_written in self._folder.glob(f".{PICTURE}.*{PARTIAL_SUFFIX}"):
            half_written.unlink()
        super().close()


def _contents(run: Run) -> tuple[str, list[Chart]]:
    return f"{run.name}  \N{MIDDLE DOT}  {run.env_name}", run_charts(run.metrics)[:MAX_CHARTS]


def _save(run: Run) -> None:
    title, charts = _contents(run)
    if charts:
        from RUNNER.pages.figures import save_charts

        save_charts(run.path / PICTURE, title, charts)


def _keep_fresh(folder: Path, window: bool) -> None:
    """The painter's whole life: it ends with the run."""
    from RUNNER.pages.figures import draw_charts, styled

    figure = _open_window(folder) if window else None
    pause = figure.canvas.start_event_loop if figure else time.sleep
    metrics, is_news = Run(folder).metrics, True
    while True:
        start = time.process_time()
        if is_news:
            run = Run(folder)
            run.metrics = metrics
            _save(run)
            title, charts = _contents(run)
            if figure and charts:
                with styled():
                    figure.clear()
                    draw_charts(figure, title, charts)
                    figure.canvas.draw()
        pause(max(POLL_S, REST_FACTOR * (time.process_time() - start)))
        is_news = metrics.refresh()


def _open_window(folder: Path) -> Any:
    from matplotlib import pyplot

    figure = pyplot.figure(f"Teamfold: {folder.name}", figsize=(10, 7))
    if not figure.canvas.required_interactive_framework:
        reason = "matplotlib cannot open a window (no display answers, or Tk and Qt are missing)"
        print(no_window(reason, folder), file=sys.stderr)
        return None
    figure.show()
    return figure
