"""`module->factory`: an HMP-style env."""

from dataclasses import replace
from importlib import import_module

from MISSION.adapter.driver import Driver
from MISSION.adapter.mission import PythonMission
from MISSION.hmp.driver import HmpDriver
from UTIL.spaces import EnvSpec


class HmpMission(PythonMission):
    """`name` is the whole `env_name`."""

    def make_driver(self, env_id: int, spec: EnvSpec | None) -> Driver:
        module, _, factory = self.name.partition("->")
        make = getattr(import_module(module), factory)
        return HmpDriver(lambda: make(self.name, env_id), self.cfg)

    def describe(self, driver: Driver) -> EnvSpec:
        spec = super().describe(driver)
        if isinstance(driver, HmpDriver) and not driver.declares_actions:
            teams = (replace(t, action=replace(t.action, declared=False)) for t in spec.teams)
            return replace(spec, teams=tuple(teams))
        return spec
