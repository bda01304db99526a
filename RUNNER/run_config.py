"""A run's settings, resolved and checked."""

from dataclasses import dataclass
from typing import Any

from UTIL.fold import Mission
from UTIL.global_config import GlobalConfig
from UTIL.spaces import EnvSpec
from UTIL.upload.settings import UploadConfig


@dataclass(frozen=True)
class TeamConfig:
    name: str  # the short name of a built-in, else the address
    address: str  # module->Class
    cfg: Any  # this team's own instance of its AlgorithmConfig, with every value set on it
    given: frozenset[str]  # the settings that the user set


@dataclass(frozen=True)
class RunConfig:
    run: GlobalConfig
    mission: Mission
    spec: EnvSpec
    teams: tuple[TeamConfig, ...]
    upload: UploadConfig
    given: frozenset[str]  # the global settings that the user set
    remarks: tuple[str, ...]  # lines for the user, such as which sections are inactive
