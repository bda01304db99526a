"""Watches the Python state that some work reads and changes, which a program would not.

As each function starts, the names in its code are followed from its globals, its closure and
those of its arguments that are older than the call, and later from older objects that it is given
back by a call.
"""

import dis
import gc
import logging
import random
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cache, partial
from types import (
    BuiltinMethodType,
    CodeType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ALGORITHM.engine.guards import (
    ABSENT,
    PLAIN,
    WHOLE,
    Entry,
    Guards,
    changed,
    put_back,
    read,
    same,
)
from ALGORITHM.engine.places import Author, Place, RefusalError, author, author_of, place_now
from UTIL.system.lazy import collector_paused

GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
MOST_FOLLOWED = 256  # items of one container
MODULE_PARTS = (
    *("_parameters", "_buffers", "_modules"),
    *("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"),
)
READS_BY_TEXT = {"getattr", "hasattr", "attrgetter", "vars", "__dict__"}
WRITES_BY_TEXT = {"setattr", "delattr", "__setattr__", "vars", "__dict__"}
CALLS_MODULE = nn.Module._call_impl.__code__
IMPORTS = sys.modules["importlib._bootstrap"]._find_and_load.__code__
LOGS = logging.Logger._log.__code__
REWINDS = torch.set_rng_state.__code__


class Watch:
    """Within `with`, it notes each value that the work may read or change, and refuses output.

    Given `only`, it watches modules and the frames that pass that test. It never notes the
    attributes in `ignored`.
    """

    def __init__(
        self,
        owners: Sequence[object],
        only: Callable[[FrameType], bool] | None = None,
        ignored: Sequence[str] = (),
    ) -> None:
        self.sees_users_code = False
        self._only, self._ignored = only, ignored
        self._old = {id(owner): owner for owner in owners}
        self._entries: dict[tuple[int, Any], Entry] = {}
        self._guarded: dict[tuple[int, Any], bool] = {}
        self._visited: set[tuple[int, int]] = set()
        self._inner_code: set[int] = set()  # of the functions that the work defines itself
        self._functions = {id(o.__code__): {o} for o in owners if isinstance(o, FunctionType)}
        self._names: frozenset[str] = frozenset()
        self._guarding, self._depth_aside = False, 0
        # Imports and signal handlers may run in the middle of the work, and are no part of it.
        self._aside = {id(IMPORTS), *map(id, _signal_handlers())}
        self._is_users = False  # of the code whose names are being followed
        self._refusal: RefusalError | None = None
        self._place: Place | None = None

    def __enter__(self) -> None:
        self._top, self._profiler = sys._getframe(1), sys.getprofile()
        self._paused = collector_paused()  # whose callbacks and finalisers are no part of the work
        self._paused.__enter__()
        sys.setprofile(self._event)

    def __exit__(self, *_: object) -> None:
        sys.setprofile(None)
        self._paused.__exit__(None, None, None)
        del self._top  # the frame holds this, and the batch
        if hasattr(self._profiler, "enable"):  # cProfile's
            self._profiler.enable()  # type: ignore[union-attr]
        else:
            sys.setprofile(self._profiler)
        if self._refusal:  # the work may have caught it
            raise self._refusal

    def changes(self) -> list[tuple[Entry, Any]]:
        return changed(self._entries.values())

    def undo(self) -> None:
        put_back(self._entries.values())

    def guards(self) -> Guards:
        steady = (self._entries[at] for at, is_steady in self._guarded.items() if is_steady)
        swapped = (self._entries[at] for at, is_steady in self._guarded.items() if not is_steady)
        return Guards(steady, swapped)

    def _refuse(self, deed: str, place: Place | None = None) -> RefusalError:
        self._refusal = RefusalError(deed, place or place_now(self._top))
        return self._refusal

    def _event(self, frame: FrameType, event: str, value: Any) -> None:
        """`value` is the compiled function that is called, or what a function returns."""
        code = frame.f_code
        if id(code) in self._aside:
            self._depth_aside += {"call": 1, "return": -1}.get(event, 0)
        elif self._depth_aside or (self._only and not _passes(self._only, frame, event)):
            return
        elif event == "c_call":
            self._check_builtin(frame, value)
        elif event == "return":
            is_old = id(value) in self._old or isinstance(value, nn.Module)
            if is_old and (caller := frame.f_back) and author_of(caller) == Author.USER:
                self._turn_to(caller, Author.USER)
                self._follow(value, type(value).__name__)
        elif event != "call":
            return
        elif code is CALLS_MODULE:
            self._note_module(frame.f_locals["self"])
        elif code is LOGS:
            raise self._refuse("writes to a log")
        elif code is REWINDS:
            raise self._refuse("seeds a generator")
        elif (who := author_of(frame)) > Author.LIBRARY:
            self._note_frame(frame, who)

    def _check_builtin(self, frame: FrameType, called: Any) -> None:
        writes = called is print or called.__name__ in ("write", "writerow")
        if writes and author_of(frame) > Author.LIBRARY:
            raise self._refuse("prints or writes a file")
        if called.__name__ == "manual_seed":
            raise self._refuse("seeds a generator")

    def _note_module(self, module: nn.Module) -> None:
        if self._is_new_pair(module, CALLS_MODULE):
            self._old[id(module)], self._guarding, self._names = module, True, frozenset()
            for key, value in vars(module).items():
                if key in MODULE_PARTS:
                    self._note(value, WHOLE, f"{type(module).__name__}'s parts")
                elif isinstance(value, (*PLAIN, Tensor)) and not key.startswith("_"):
                    self._note(vars(module), key, key)

    def _turn_to(self, frame: FrameType, who: Author) -> None:
        """Follow this frame's names from now on."""
        code = frame.f_code
        self._code, self._names, self._is_users = code, _names_in(code), who == Author.USER
        self._guarding, self._place = who >= Author.LEARNER, (code.co_filename, code.co_firstlineno)
        self.sees_users_code |= self._is_users
        if self._is_users and self._names & READS_BY_TEXT:
            texts = *code.co_consts, *frame.f_locals.values()
            self._names |= {text for text in texts if isinstance(text, str)}

    def _note_frame(self, frame: FrameType, who: Author) -> None:
        code = frame.f_code
        self._turn_to(frame, who)
        if self._is_new_pair(frame.f_globals, code):
            self._inner_code.update(id(c) for c in code.co_consts if isinstance(c, CodeType))
            for name in code.co_names:
                if name in frame.f_globals or self._guarding:
                    self._follow(self._note(frame.f_globals, name, name), name)
            for name in _imports_in(code) if self._is_users else ():
                self._follow(sys.modules.get(name), name)
            closes = set(code.co_freevars) - {"__class__"}
            if closes and self._guarding and id(code) not in self._inner_code:
                self._note_closures(code)
        for name, value in frame.f_locals.items():
            if id(value) in self._old:
                self._follow(value, name)

    def _note_closures(self, code: CodeType) -> None:
        # A frame does not know its function. The collector does, but is slow, so it comes last.
        if self._is_users and id(code) not in self._functions:
            gc.unfreeze()  # `get_referrers` passes over frozen objects
        for function in self._functions.get(id(code)) or gc.get_referrers(code):
            if isinstance(function, FunctionType):
                for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=False):
                    self._follow(self._note(cell, WHOLE, name), name)

    def _follow(self, value: Any, name: str) -> None:
        if isinstance(value, FunctionType):
            self._functions.setdefault(id(value.__code__), set()).add(value)
            if author(value.__code__.co_filename) < Author.USER:
                return
        if value is ABSENT or isinstance(value, (*PLAIN, Tensor, threading.local)):
            return
        if not self._is_new_pair(value, self._code):
            return
        self._old[id(value)] = value
        if value is random or value is np.random:
            self._note(value, WHOLE, f"the state of {value.__name__}")
        elif isinstance(value, (*GENERATORS, np.ndarray)):
            self._note(value, WHOLE, name)
        elif isinstance(value, Iterator) and self._guarding:
            raise self._refuse(f"begins a function that advances {name} in Python", self._place)
        elif isinstance(value, dict | list | deque | set | tuple):
            items: Any = value if isinstance(value, tuple) else self._note(value, WHOLE, name)
            for item in list(items.values() if isinstance(value, dict) else items)[:MOST_FOLLOWED]:
                self._follow(item, name)
        else:
            for held in _held_by(value):
                self._follow(held, name)
            self._follow_attributes(value, name)

    def _follow_attributes(self, value: Any, name: str) -> None:
        if value is np and "random" in self._names:
            self._follow(np.random, name)
        if isinstance(value, ModuleType) and not _is_watched(value):
            return
        kind = value if isinstance(value, type) else type(value)
        classes = [c for c in kind.__mro__ if _is_watched(sys.modules.get(c.__module__))]
        own = getattr(value, "__dict__", None)
        if isinstance(own, dict) and self._is_users and self._names & WRITES_BY_TEXT:
            entry = Entry(own, WHOLE, copy(own), name, self._place)
            self._entries.setdefault((id(own), WHOLE), entry)  # unguarded: most of it is not read
        for key in self._names:
            path = f"{name}.{key}"
            found = next((c for c in classes if key in vars(c)), None)
            member = vars(found)[key] if found else None
            if isinstance(member, MemberDescriptorType) and value is not kind:  # a slot
                self._follow(self._note(value, key, path), path)
            elif hasattr(member, "__get__"):
                self._follow(member, path)
            elif found or (classes and self._is_users):
                self._follow(self._note(found or classes[0], key, path), path)
            if isinstance(own, dict):
                self._follow(self._note(own, key, path, may_appear=bool(found)), path)
            if isinstance(value, nn.Module):
                for part in value._parameters, value._buffers, value._modules:
                    if key in part:
                        self._follow(self._note(part, key, path), path)

    def _note(self, holder: Any, key: Any, name: str, may_appear: bool = False) -> Any:
        """Returns the value as it was first seen."""
        if key in self._ignored:
            return None
        value, at = read(holder, key), (id(holder), key)
        entry = self._entries.setdefault(at, Entry(holder, key, value, name, self._place))
        if self._guarding and (value is not ABSENT or may_appear):
            # A value that changes within the call, and back, cannot be guarded between calls.
            self._guarded[at] = self._guarded.get(at, True) and same(entry.value, value)
        return entry.value

    def _is_new_pair(self, value: Any, code: CodeType) -> bool:
        count = len(self._visited)
        self._visited.add((id(value), id(code)))
        return len(self._visited) > count


def fills_a_cache(entry: Entry, now: Any, is_constant: Callable[[Tensor], bool]) -> bool:
    """Whether a change only fills an empty place, with a value that no batch affects."""
    if entry.key is not WHOLE:
        was_empty, added = entry.value is ABSENT or entry.value is None, [now]
    elif isinstance(now, dict):
        was_empty = all(same(value, now.get(key, ABSENT)) for key, value in entry.value.items())
        added = [value for key, value in now.items() if key not in entry.value]
    else:
        return False
    leaves = torch.utils._pytree.tree_leaves(added)
    if any(isinstance(leaf, nn.Module) for leaf in leaves):  # its weights are drawn
        return False
    return was_empty and all(is_constant(x) for x in leaves if isinstance(x, Tensor))


def _passes(only: Callable[[FrameType], bool], frame: FrameType, event: str) -> bool:
    """What a function returns is read by its caller."""
    reader = frame.f_back if event == "return" else frame
    return frame.f_code is CALLS_MODULE or only(reader or frame)


def _signal_handlers() -> Iterator[CodeType]:
    for handler in map(signal.getsignal, signal.valid_signals()):
        function = handler.func if isinstance(handler, partial) else handler
        if code := getattr(function, "__code__", None):
            yield code


@cache
def _names_in(code: CodeType) -> frozenset[str]:
    """With those of its comprehensions, which get their objects through an iterator."""
    inner = (_names_in(c) for c in code.co_consts if isinstance(c, CodeType))
    return frozenset(code.co_names).union(*inner)


@cache
def _imports_in(code: CodeType) -> list[str]:
    return [step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"]


def _held_by(value: Any) -> Sequence[Any]:
    """The arguments that a callable brings to each call."""
    if isinstance(value, partial):
        return value.func, *value.args, *value.keywords.values()
    if isinstance(value, FunctionType):
        return *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()
    return [value.__self__] if isinstance(value, MethodType | BuiltinMethodType) else []


def _is_watched(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return bool(file) and author(file) > Author.LIBRARY
