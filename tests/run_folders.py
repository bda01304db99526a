"""Run folders with chosen figures, and a way to read the pages and tables made from them."""

import csv
import json
import re
from html.parser import HTMLParser

HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)>'\"{{7*7}}$\\frac$"


def row(phase, steps, score, algorithm="ppo", **more):
    team = {"algorithm": algorithm, "return_mean": score, "win_rate": None}
    counts = {"frames": steps // 10, "episodes": steps // 50, "env_steps": steps}
    return {"phase": phase, **counts, "wall_s": steps / 100, "teams": [team], **more}


def append(folder, *rows):
    with (folder / "metrics.jsonl").open("a") as file:
        file.writelines(json.dumps(entry) + "\n" for entry in rows)


def make_run(
    folder, tests=(1.0, 2.0), *, algorithm="ppo", seed=0, status="finished", kwh=0.5, **settings
):
    """A test and a report every 1,000 steps. With `status=None` there is no summary."""
    folder.mkdir(parents=True)
    (folder / "experiment.jsonc").write_text("{}")
    team0 = {"lr": settings.pop("lr", 0.1), f"{algorithm}_only": 1}
    own = {"env_name": "classic->CartPole-v1", "seed": seed, "note": folder.name} | settings
    used = {"wall_s": 7200, "cpu_s": 1800, "gpu_s": 900, "energy_kwh": kwh, "carbon_kg": 0.25}
    info = {
        "settings": {"global": own, "team0": team0, "upload": {"addr": "private.invalid"}},
        "resources": used | {"basis": {"cpu_s": "measured", "energy_kwh": "estimate"}},
        "machine": {"host": "private-host", "cpu": "Abacus 9"},
        "versions": {"torch": "2.99"},
    }
    (folder / "info.json").write_text(json.dumps(info))
    last = row("test", 0, None, algorithm)
    for index, score in enumerate(tests, 1):
        last = row("test", 1000 * index, score, algorithm)
        append(folder, row("train", 1000 * index, score - 1, algorithm, steps_per_s=100), last)
    if status:
        summary = last | {"status": status, "seed": seed, "error": "the env fell over"}
        (folder / "summary.json").write_text(json.dumps(summary))
    return folder


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


class Page(HTMLParser):
    """`text` is what a reader sees; `tags` holds each element's name and attributes."""

    def __init__(self, html):
        super().__init__()
        self.tags, self._words = [], []
        self.feed(html if isinstance(html, str) else html.read_text("utf-8"))
        self.text = re.sub(r"\s+", " ", "".join(self._words))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self._words.append("" if self.cdata_elem in ("script", "style") else data)

    def values(self, attribute):
        return [attrs[attribute] for _, attrs in self.tags if attribute in attrs]

    @property
    def charts(self):
        return [chart for found in self.values("data-charts") for chart in json.loads(found)]
