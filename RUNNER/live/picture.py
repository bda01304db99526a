"""progress.png: drawn when a run ends, and meanwhile by a process of its own if that is wanted."""

import gc
from collections.abc import Callable
from pathlib import Path

from RUNNER.pages.charts import Chart, detail_charts, score_charts, speed_charts
from RUNNER.records import Metrics, Run
from RUNNER.watcher import Watcher

PICTURE = "progress.png"
MAX_CHARTS = 4


def progress_charts(metrics: Metrics) -> list[Chart]:
    charts = score_charts(metrics) + speed_charts(metrics)
    return (charts + detail_charts(metrics))[:MAX_CHARTS]


def progress_title(run: Run) -> str:
    return f"{run.name}  \N{MIDDLE DOT}  {run.env_name}"


def draw_progress(run: Run) -> None:
    if charts := progress_charts(run.metrics):
        from RUNNER.pages.figures import save_charts

        save_charts(run.path / PICTURE, progress_title(run), charts)


class FinalPicture(Watcher):
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self._folder = folder
        self._say = say

    def close(self) -> None:
        collecting = gc.isenabled()
        gc.disable()  # importing matplotlib would set off sweeps over all of torch's objects
        try:
            draw_progress(Run(self._folder))
        except OSError as error:
            self._say(f"{PICTURE} was not written: {error}")
        finally:
            if collecting:
                gc.enable()
