"""What a recording must see before torch's dispatcher does: the calls that Python makes."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ALGORITHM.engine.decompositions import REWRITTEN
from UTIL.system.graphs import capturing

READS = "reads a tensor back to Python"
REFUSED_METHODS = {
    **{name: f"{READS} ({name})" for name in ("tolist", "numpy", "__array__", "data_ptr")},
    **dict.fromkeys(("__float__", "__int__", "__index__"), f"{READS} (as a number)"),
    **dict.fromkeys(("backward", "grad", "register_hook"), "takes part in a backward pass"),
    "__repr__": f"{READS} (as text)",
    "get grad": "takes part in a backward pass",
    "set grad": "takes part in a backward pass",
    "set data": "replaces a tensor's data",
}
# These read the tensors in a list with the dispatcher turned off.
FROM_LISTS = ("tensor", "as_tensor", "asarray", "new_tensor")


class _ThisThread(threading.local):
    recorder: Any = None  # a `Recorder`, or a `Rehearsal` in its place
    replayed: Iterator[Tensor] | None = None  # what `draw` gives while torch repeats a run


this_thread = _ThisThread()


def recording() -> bool:
    """Whether this thread's operations are being recorded."""
    return this_thread.recorder is not None


def on_host(tensor: Tensor) -> bool:
    """Whether code other than torch may touch it now. A recording or a graph would miss that."""
    return this_thread.recorder is None and not capturing() and tensor.is_cpu


@contextmanager
def paused() -> Iterator[None]:
    """Hides what happens inside from the recording, and from the watch on Python's state."""
    recorder, profiler = this_thread.recorder, sys.getprofile()
    this_thread.recorder = None
    if callable(profiler):
        sys.setprofile(None)
    try:
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            yield
    finally:
        this_thread.recorder = recorder
        if callable(profiler):
            sys.setprofile(profiler)


class Calls(TorchFunctionMode):
    """Handles the calls that never reach torch's dispatcher, or must be changed before they do."""

    def __init__(self, recorder: Any) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, run = kwargs or {}, REWRITTEN.get(func, func)
        if func is Tensor.view and len(args) == 2 and isinstance(args[1], torch.dtype):
            is_bytes = {args[0].dtype, args[1]} == {torch.uint8, torch.float32}
            run = self._recorder.view_as_type if is_bytes else run
        # A compiled function runs no user's code, so the watch, which is slow, can pause.
        if hides := callable(watch := sys.getprofile()) and not isinstance(run, FunctionType):
            sys.setprofile(None)
        try:
            self._check(func, args)
            return self._recorder.note(func, args, kwargs, lambda: run(*args, **kwargs))
        finally:
            if hides:
                sys.setprofile(watch)

    def _check(self, func: Any, args: Any) -> None:
        name, is_constant = getattr(func, "__name__", ""), self._recorder.is_constant
        if name in ("__get__", "__set__"):  # of a property
            name = f"{name.strip('_')} {getattr(func.__self__, '__name__', '')}"
        if deed := REFUSED_METHODS.get(name):
            if name == "set data" or not (isinstance(args[0], Tensor) and is_constant(args[0])):
                raise self._recorder.refuse(deed)
        elif name in FROM_LISTS:
            listed = tensors_in(arg for arg in args if not isinstance(arg, Tensor))
            if not all(map(is_constant, listed)):
                raise self._recorder.refuse(f"{READS} ({name} of a list; use torch.stack)")


def tensors_in(values: Any) -> list[Tensor]:
    """Among the arguments or the results of a call."""
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += tensors_in(value)
    return found
