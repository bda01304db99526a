"""Module attributes that are imported on first use, so that settings load without torch."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_attributes(**modules: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which finds each name in the module given for it."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(name)
        return getattr(import_module(modules[name]), name)

    return find
