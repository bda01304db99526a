import os

import pytest

from UTIL.pool import placement


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Cores 2 and 5. Gives a list of the affinities that were set."""
    affinities = []
    monkeypatch.setattr(placement, "SCHEDULER_STATS", tmp_path / "schedstat")
    placement.SCHEDULER_STATS.touch()
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {5, 2}, raising=False)
    monkeypatch.setattr(os, "sched_setaffinity", lambda _, to: affinities.append(to), raising=False)
    return affinities


def test_only_workers_that_fill_the_cores_get_homes(machine):
    homes = [[placement.home_core(index, n) for index in range(n)] for n in (1, 2, 3)]
    assert homes == [[None], [2, 5], [None] * 3]


def test_a_worker_leaves_a_crowded_home_and_tries_it_again_later(machine, monkeypatch):
    worker = placement.Placement(5, requests=0)

    def cores_after(seconds, ran, queued):
        monkeypatch.setattr(placement.time, "monotonic", lambda: seconds)
        placement.SCHEDULER_STATS.write_text(f"{ran} {queued} 7\n")
        worker.review()
        return machine[-1]

    assert cores_after(0.0, 0, 900) == {5}
    assert cores_after(0.1, 100, 910) == {5}
    assert cores_after(0.2, 150, 960) == {2, 5}
    assert cores_after(0.22, 160, 960) == {5}
    assert cores_after(0.3, 200, 1000) == {2, 5}
    assert cores_after(0.32, 210, 1000) == {2, 5}
    assert cores_after(0.35, 220, 1000) == {5}


def test_a_worker_lingers_only_at_home_and_between_steps_that_come_fast(machine, monkeypatch):
    worker, lingered = placement.Placement(5, requests=0), []
    monkeypatch.setattr(placement, "linger", lingered.append)

    def lingers_after_step(seconds, ran=0, queued=0):
        monkeypatch.setattr(placement.time, "monotonic", lambda: seconds)
        placement.SCHEDULER_STATS.write_text(f"{ran} {queued} 7\n")
        lingered.clear()
        worker.review()
        worker.idle()
        return bool(lingered)

    assert not lingers_after_step(1.0)
    assert lingers_after_step(1.0001)
    assert not lingers_after_step(1.0499)
    assert not lingers_after_step(1.0501, ran=100, queued=100)
