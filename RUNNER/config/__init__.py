"""From config files and overrides to a checked `RunConfig`, and back."""

from RUNNER.config.algorithms import algorithm_class, check_supported, team_config
from RUNNER.config.export import as_dict, as_jsonc
from RUNNER.config.injection import injected, injector
from RUNNER.config.resolving import resolve, resolve_upload

__all__ = [
    "algorithm_class",
    "as_dict",
    "as_jsonc",
    "check_supported",
    "injected",
    "injector",
    "resolve",
    "resolve_upload",
    "team_config",
]
