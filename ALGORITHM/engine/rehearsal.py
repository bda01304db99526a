"""Runs users' code again without torch, to see cheaply that it still makes the same calls.

Each call is answered with the very result that it had in a recording. The work cannot tell, for
it may read no values. So equal calls mean an equal tape, and any other call ends the rehearsal.
"""

from collections.abc import Callable, Mapping, Sequence
from types import EllipsisType, FunctionType, NoneType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ALGORITHM.engine.calls import this_thread
from ALGORITHM.engine.places import Author, author

BY_VALUE = {
    *(int, bool, str, NoneType, EllipsisType),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
}


def _key(value: Any) -> Any:
    """Equal for arguments that torch cannot tell apart. A mutable one never equals another."""
    if type(value) in BY_VALUE:
        return type(value), value
    if isinstance(value, Tensor | torch.Generator):
        return id(value)  # the script keeps it alive
    if isinstance(value, float):
        return value.hex()
    if isinstance(value, tuple | list):
        return type(value), *map(_key, value)
    if isinstance(value, slice):
        return slice, _key((value.start, value.stop, value.step))
    return object()


def _described(func: Any, args: Any, kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
    modes = torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")
    return func, *modes, *map(_key, args), *kwargs, *map(_key, kwargs.values())


class Script:
    """The calls of one recording, each with its result."""

    def __init__(self) -> None:
        self.lines: list[tuple[Any, Any]] = []
        self._kept: list[Any] = []

    def add(self, func: Any, args: Any, kwargs: Mapping[str, Any], run: Callable[[], Any]) -> Any:
        described, result = _described(func, args, kwargs), run()
        repeats = _key(result) == _key(result) and not isinstance(result, list)
        if isinstance(func, FunctionType):  # a user's function that dispatches hides its body
            repeats &= author(func.__code__.co_filename) == Author.LIBRARY
        self.lines.append((described if repeats else None, result))
        self._kept += torch.utils._pytree.tree_leaves((args, kwargs))
        return result


class _Departure(BaseException):
    """Ends a rehearsal. It is no `Exception`, so that the work does not catch it."""


class Rehearsal(TorchFunctionMode):
    """Stands in for the `Recorder`."""

    def __init__(self, script: Script) -> None:
        super().__init__()
        self._lines, self._departed = iter(script.lines), False

    def repeats(self, work: Callable[[], Mapping[str, Tensor]], with_gradient: bool) -> bool:
        this_thread.recorder = self
        try:
            with torch.set_grad_enabled(with_gradient):
                with self:
                    outputs = work()
                self._answer("output", (), outputs)
        except (_Departure, Exception):
            return False
        finally:
            this_thread.recorder = None
        return not self._departed

    def add_input(self, name: str, gather: Callable[[], Tensor]) -> Tensor:
        return self._answer("input", (name,), {})

    def add_draw(self, make: Callable[..., Tensor], shape: Sequence[int]) -> Tensor:
        return self._answer("draw", tuple(shape), {})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = self._answer(func, args, kwargs or {})
        return func(*args) if func is torch._C._set_grad_enabled else result

    def _answer(self, *call: Any) -> Any:
        described, result = next(self._lines, (None, None))
        if described != _described(*call):
            self._departed = True
            raise _Departure
        return result
