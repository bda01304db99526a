"""Putting a run's values on the config classes, where plug-ins read them."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import cloudpickle

from RUNNER.plugins import Injector
from RUNNER.run_config import RunConfig, TeamConfig
from UTIL.config_args import on_class

MAIN_PROCESS_ONLY = ("data_logger", "hmap_logger", "ScenarioConfig")


@contextmanager
def injected(config: RunConfig) -> Iterator[None]:
    """Where teams share a class, it shows the first one's values."""
    teams = [team.cfg for team in reversed(config.teams)]
    with all_on_class([config.run, config.mission.cfg, *config.others, *teams]):
        yield


@contextmanager
def all_on_class(instances: Iterable[Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for cfg in instances:
            stack.enter_context(on_class(cfg))
        yield


def injector(config: RunConfig) -> Injector:
    """`injected`, for good, as a picklable callable for worker processes."""
    return make_injector(config.run, [*config.others, config.mission.cfg], config.teams)


def make_injector(run: Any, instances: Iterable[Any], teams: Iterable[TeamConfig]) -> Injector:
    early = {key: value for key, value in vars(run).items() if key not in MAIN_PROCESS_ONLY}
    classes = [
        (type(run), early),
        *((type(cfg), vars(cfg)) for cfg in instances),
        (type(run), {"ScenarioConfig": run.ScenarioConfig}),
    ]
    always, if_imported = [cloudpickle.dumps(pair) for pair in classes], []
    for team in reversed(list(teams)):
        pickled = cloudpickle.dumps((type(team.cfg), vars(team.cfg)))
        if team.name == team.address:
            if_imported.append((type(team.cfg).__module__, pickled))
        else:  # a built-in's settings load without torch
            always.append(pickled)
    return Injector(tuple(always), tuple(if_imported))
