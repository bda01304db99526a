import json

import numpy as np
import pytest
from PIL import Image

from RUNNER.cli import main
from RUNNER.display.pages.chart_picture import HEADER, PANEL
from RUNNER.display.report.estimates import estimate, interquartile_mean, mean, on_one_grid
from RUNNER.display.report.groups import group_runs
from RUNNER.records.finding import find_runs
from tests.run_folders import HOSTILE, Page, make_run, read_csv


def report(tmp_path, *more):
    assert main(["report", str(tmp_path / "runs"), "--out", str(tmp_path / "out"), *more]) == 0
    return read_csv(tmp_path / "out/report.csv"), Page(tmp_path / "out/report.html")


def test_the_interquartile_mean_ignores_outliers():
    assert interquartile_mean(np.array([100, 1, 2, 3, 4, 5, 6, -50.0])) == 3.5
    assert interquartile_mean(np.array([1, 2, 6.0])) == 3


def test_one_seed_has_no_interval():
    assert estimate([3.0], mean).low is None


def test_curves_meet_only_where_all_have_data():
    x, y = on_one_grid([([0, 10], [0, 10]), ([4, 6, 20], [1, 3, 17])])
    assert (x.tolist(), y.tolist()) == ([4, 6, 10], [[4, 6, 10], [1, 3, 7]])


def test_runs_are_grouped_by_setting_and_failures_are_shown_but_not_counted(tmp_path, capsys):
    runs = tmp_path / "runs"
    for seed, score in enumerate([1, 2, 3, 10]):
        make_run(runs / f"a{seed}", [0, score], seed=seed, fold=seed + 1, device=f"cuda:{seed}")
    make_run(runs / "crashed", [0, 500], seed=4, status="failed")
    make_run(runs / "killed", [0, 500], seed=5, status=None)
    make_run(runs / "faster", [0, 8], lr=0.2)
    make_run(runs / "other", [0, 5], algorithm="dqn")
    make_run(runs / "elsewhere", [], env_name="dca", status="failed")
    table, page = report(tmp_path)

    labels = ["ppo, team0.lr=0.2", "dqn", "ppo, team0.lr=0.1", "ppo"]
    assert [line["setting"] for line in table] == labels
    seeds = table[2]
    assert (seeds["finished"], seeds["failed"], seeds["unfinished"]) == ("4", "1", "1")
    assert (seeds["return_mean"], seeds["return_iqm"]) == ("4.0", "2.5")
    assert float(seeds["return_mean_high"]) == pytest.approx(4 + 3.182 * 4.0825 / 2, abs=0.01)
    assert seeds["return_iqm_too_few_runs"] == "True" and "too few runs" in page.text
    assert (table[3]["mission"], table[3]["return_mean"], table[0]["return_mean_low"]) == (
        *("dca", "", ""),
    )
    statuses = {line["run"]: line["status"] for line in read_csv(tmp_path / "out/runs.csv")}
    assert (len(statuses), statuses["crashed"], statuses["killed"]) == (9, "failed", "unfinished")
    assert "the env fell over" in page.text
    assert "2 of 6 runs are not finished" in capsys.readouterr().err

    by_steps, by_time = page.charts[:2]
    curve, crashed, killed = by_steps["lines"][:3]
    assert (curve["x"], curve["y"], by_time["lines"][0]["x"]) == ([1000, 2000], [0, 4], [10, 20])
    assert curve["low"][1] < 4 < curve["high"][1]
    assert (crashed["label"], killed["label"]) == ("crashed (failed)", "killed (unfinished)")
    assert Image.open(tmp_path / "out/report.png").width == 1100


def test_a_label_shows_that_one_algorithm_had_more_steps(tmp_path):
    make_run(tmp_path / "runs/a", [2], max_env_steps=900)
    make_run(tmp_path / "runs/b", [1], max_env_steps=100, algorithm="dqn", lr=0.5)
    labels = [line["setting"] for line in report(tmp_path)[0]]
    assert labels == ["ppo, max_env_steps=900", "dqn, max_env_steps=100"]


def test_a_repeated_seed_counts_once(tmp_path):
    for name, score, seed in (("a", 1, 3), ("copy", 1, 3), ("other", 4, 4)):
        make_run(tmp_path / "runs" / name, [score], seed=seed)
    (group,), page = report(tmp_path)
    assert (group["finished"], group["return_mean"]) == ("2", "2.5")
    assert "a seed counts once, so copy is left out" in page.text


def test_a_retired_setting_does_not_set_an_old_run_apart(tmp_path):
    make_run(tmp_path / "runs/old", tensorboard=False)
    make_run(tmp_path / "runs/new", seed=1)
    assert len(report(tmp_path)[0]) == 1


def test_users_text_stays_text(tmp_path):
    make_run(tmp_path / "runs/=1+1", env_name=HOSTILE, algorithm="=2+2")
    table, page = report(tmp_path, "--title", HOSTILE)
    assert page.text.count(HOSTILE) == 3  # the tab, the heading and the mission
    assert not page.values("src") and not page.values("onerror")
    assert table[0]["setting"] == "'=2+2"
    assert read_csv(tmp_path / "out/runs.csv")[0]["run"] == "'=1+1"


@pytest.mark.parametrize(("score", "shown"), [("win_rate", "0.25"), ("captures", "17")])
def test_the_printed_table_shows_the_score_that_was_asked_for(tmp_path, capsys, score, shown):
    path = make_run(tmp_path / "runs/a") / "summary.json"
    summary = json.loads(path.read_text()) | {"stats": {"captures": 17}}
    summary["teams"][0]["win_rate"] = 0.25
    path.write_text(json.dumps(summary))
    report(tmp_path, "--score", score)
    heading, line, *_ = capsys.readouterr().out.splitlines()
    assert f"mean {score} " in heading and line.split()[0] == shown


def test_an_output_that_cannot_be_written_is_named(tmp_path, capsys):
    taken = make_run(tmp_path / "runs/a") / "info.json"
    assert main(["report", str(tmp_path), "--out", str(taken)]) == 2
    assert f"cannot write into {taken}" in capsys.readouterr().err


def test_a_missions_own_fold_sets_runs_apart(tmp_path):
    for fold in (1, 2):
        path = make_run(tmp_path / f"runs/{fold}") / "info.json"
        info = json.loads(path.read_text())
        info["settings"]["mission"] = {"fold": fold, "render": fold == 1}
        path.write_text(json.dumps(info))
    (groups,) = group_runs(find_runs(tmp_path / "runs")).values()
    assert [group.label for group in groups] == ["ppo, mission.fold=1", "ppo, mission.fold=2"]


def test_thirty_curves_differ_and_the_picture_names_them_clear_of_the_charts(tmp_path):
    for index in range(30):
        status = "finished" if index < 24 else None
        make_run(tmp_path / f"runs/{index}", [index, 2 * index], lr=min(index, 23), status=status)
    _, page = report(tmp_path)
    assert len({line["colour"] for line in page.charts[0]["lines"]}) == 30
    (file,) = tmp_path.rglob("report.png")
    below = np.array(Image.open(file))[HEADER + PANEL[1] :]
    shown = {f"#{bytes(pixel).hex()}" for pixel in np.unique(below.reshape(-1, 3), axis=0)}
    assert {line["colour"] for line in page.charts[0]["lines"] if line["style"] != "faint"} <= shown
    assert (below[-5:] == 255).all() and (below[:, -5:] == 255).all()


def test_a_searchs_trials_are_not_pooled_with_its_fresh_seeds(tmp_path):
    def add(name, score, **settings):
        make_run(tmp_path / "runs" / name, [score], note=f"tuning/{name}", **settings)

    add("trials/000_seed0", 300, lr=0.2)
    add("trials/001_seed0", 200, lr=0.3)
    table, page = report(tmp_path)
    assert len(table) == 2 and "too high" in page.text
    add("best", 300, lr=0.2)  # best.jsonc, on the seed that chose it
    for seed in (100, 101):
        add(f"fresh/best_seed{seed}", seed - 40, lr=0.2, seed=seed)
        add(f"fresh/base_seed{seed}", 50, seed=seed)
    table, page = report(tmp_path)
    assert [(line["return_mean"], line["finished"]) for line in table] == [
        ("60.5", "2"),
        ("50.0", "2"),
    ]
    assert "3 runs on the seeds that it tuned on are left out" in page.text


def test_cut_episodes_are_marked_wherever_the_score_goes(tmp_path, capsys):
    for seed in range(2):
        summary = make_run(tmp_path / f"runs/{seed}", seed=seed) / "summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"cut_episodes": 7}))
    (group,), page = report(tmp_path, "--name", "ppo", "PPO")
    assert group["cut_episodes"] == "7" and page.text.count("7 cut") == 3
    assert "7 cut at 100,000 steps" in capsys.readouterr().out
    for table in ("runs.csv", "paper/scores.csv"):
        assert [line["cut_episodes"] for line in read_csv(tmp_path / "out" / table)] == ["0", "7"]
    assert "(7 cut)" in (tmp_path / "out/paper/table.tex").read_text()
