"""Cargo against a plain statement of its rules. Points in the plane are complex numbers."""

import numpy as np
import pytest

from MISSION.sr_tasks.cargo import ScenarioConfig
from tests.MISSION.rig import Rig
from UTIL.errors import SettingError

MOVES = np.array([0, *np.exp(2j * np.pi * np.arange(8) / 8)])


def on_plane(point):
    return complex(*np.clip([point.real, point.imag], -1.4, 1.4))


def bearing(offset):
    return [offset.real / abs(offset), offset.imag / abs(offset), abs(offset)]


class Rules:
    def __init__(self, world):
        workers, cargos = world["workers"], world["cargos"]
        self.workers, self.holds = workers["x"] + 1j * workers["y"], workers["cargo"]
        self.cargos = cargos["x"] + 1j * cargos["y"]
        self.drops = cargos["drop_x"] + 1j * cargos["drop_y"]
        self.weights, self.delivered = cargos["weight"], cargos["delivered"] > 0

    def missing(self):
        return self.weights - np.bincount(self.holds + 1, minlength=len(self.cargos) + 1)[1:]

    def gaps(self, worker):
        return np.where(self.missing() > 0, abs(self.cargos - self.workers[worker]), np.inf)

    def step(self, actions, shaping):
        headings, progress = MOVES[actions], np.zeros(len(actions))
        before = (self.missing() == 0).sum() + self.delivered.sum()
        for cargo in np.flatnonzero((self.missing() == 0) & ~self.delivered):
            crew, way = self.holds == cargo, self.drops[cargo] - self.cargos[cargo]
            progress[crew] = 0.05 * (headings[crew] * abs(way) / way).real
            self.cargos[cargo] = on_plane(self.cargos[cargo] + 0.05 * headings[crew].mean())
            self.delivered[cargo] = abs(self.drops[cargo] - self.cargos[cargo]) < 0.15
        for worker in np.flatnonzero(self.holds < 0):
            old = self.gaps(worker)
            self.workers[worker] = on_plane(self.workers[worker] + 0.06 * headings[worker])
            new = self.gaps(worker)
            if self.missing().any():
                progress[worker] = old.min() - new.min()
            if new.min() < 0.12:
                self.holds[worker] = new.argmin()
        events = (self.missing() == 0).sum() + self.delivered.sum() - before
        return 0.1 * events + self.delivered.all() + 0.2 * shaping * progress

    def obs(self):
        missing = self.missing()
        rows = np.zeros((len(self.workers), 6 + 5 * len(self.cargos)))
        for worker, (row, held) in enumerate(zip(rows, self.holds, strict=True)):
            if held >= 0:
                waiting, delivered = missing[held] > 0, self.delivered[held]
                row[:3] = waiting, not waiting and not delivered, delivered
                row[3:6] = bearing(self.drops[held] - self.cargos[held])
                continue
            nearest_first = np.argsort(self.gaps(worker))[: (missing > 0).sum()]
            for slot, cargo in zip(row[6:].reshape(-1, 5), nearest_first, strict=False):
                way = bearing(self.cargos[cargo] - self.workers[worker])
                slot[:] = 1, *way, missing[cargo] / self.weights.mean()
        return rows


@pytest.mark.parametrize(("n_worker", "n_cargo", "shaping"), [(50, 4, True), (9, 3, False)])
def test_the_kernel_follows_the_rules(n_worker, n_cargo, shaping):
    rig = Rig("cargo", n_worker=n_worker, n_cargo=n_cargo, reward_shaping=shaping)
    team, wins = rig.teams[0], 0
    for _ in range(250):
        rules = Rules(rig.world())
        rig.step(rig.clumsy)
        reward = rules.step(team.actions[0, :, 0], shaping)
        np.testing.assert_allclose(team.reward[0], reward, atol=1e-5)
        seen = team.final_obs if rig.arrays.done[0] else team.obs
        np.testing.assert_allclose(seen[0], rules.obs(), atol=1e-4)
        won = rules.delivered.all()
        assert team.terminated.all() == won == (rig.arrays.done[0] and rig.arrays.rank[0, 0] == 0)
        wins += won
    assert wins > 0


def test_cargos_are_dealt_to_spots_on_a_ring_with_weights_that_add_up():
    cargos = Rig("cargo", 200).tables["cargos"]
    assert (cargos["weight"].sum(1) == 42).all()
    assert cargos["weight"].min() >= 1
    assert len(np.unique(cargos["weight"], axis=0)) > 100
    spots = np.hstack([cargos["x"] + 1j * cargos["y"], cargos["drop_x"] + 1j * cargos["drop_y"]])
    np.testing.assert_allclose(abs(spots), 1, atol=1e-6)
    np.testing.assert_allclose(np.diff(np.sort(np.angle(spots))), np.pi / 4, atol=1e-5)


def test_workers_stay_on_the_plane():
    rig = Rig("cargo", n_worker=200, n_cargo=1, weight_percent=0.1)
    for _ in range(40):
        rig.step(lambda team: 1)
    assert rig.tables["workers"]["x"].max() == np.float32(1.4)


@pytest.mark.parametrize(("n_worker", "n_envs"), [(50, 200), (500, 20)])
def test_the_script_wins_and_random_does_not(n_worker, n_envs):
    rig = Rig("cargo", n_envs, n_worker=n_worker, reward_shaping=False)
    returns = rig.play(rig.script)
    assert (rig.arrays.rank == 0).mean() > 0.95
    assert np.median(returns) == pytest.approx(1.8)
    rig.play(rig.random)
    assert (rig.arrays.rank == 0).mean() < 0.05
    assert np.median(rig.lengths) == 150


def test_too_few_carriers_for_the_cargos_is_refused():
    with pytest.raises(SettingError, match="each of 4 cargos needs a carrier"):
        ScenarioConfig(n_worker=3).check()
