"""A function's inputs: tables, and the samples of them that torch is given."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ALGORITHM.engine.calls import paused
from ALGORITHM.engine.runtime.native import TYPES

FEWEST_STEPS = 2


class Column(NamedTuple):
    """One input. The work gets `table.index_select(axis, index // repeat)`, in any dtype.

    The table is read in place, by any strides, and may be another tensor at each call.
    """

    table: Tensor
    axis: int | None = 0  # along which the samples lie; None if all share it, as a schedule
    repeat: int = 1  # so many samples in a row read one entry, as agents their env's state
    time: int | None = None  # the axis of a sequence's steps


class Inputs(Mapping[str, Tensor]):
    """Each is gathered when it is first asked for, through a `Recorder` or `Rehearsal` if given."""

    def __init__(self, columns: Mapping[str, Column], index: Any, recorder: Any = None) -> None:
        self._columns, self._index, self._recorder = columns, index, recorder
        self._gathered: dict[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._gathered:
            if name not in self:
                raise KeyError(name)
            gather, recorder = partial(self._gather, name), self._recorder
            self._gathered[name] = recorder.add_input(name, gather) if recorder else gather()
        return self._gathered[name]

    def __contains__(self, name: object) -> bool:
        with paused() if self._recorder else nullcontext():
            return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def _gather(self, name: str) -> Tensor:
        table, axis, repeat, _ = self._columns[name]
        if self._recorder and (table.dtype not in TYPES or not table.is_cpu):
            raise self._recorder.refuse(f"reads {name!r}, which is {table.dtype} on {table.device}")
        if self._recorder and table.requires_grad and torch.is_grad_enabled():
            raise self._recorder.refuse(f"reads {name!r}, whose gradient leads out of the call")
        if axis is None:
            return table.clone(memory_format=torch.contiguous_format)
        return table.index_select(axis, self._index // repeat).contiguous()


def n_steps(columns: Mapping[str, Column], names: Iterable[str]) -> int:
    return max(_lengths(columns, names), default=1)


def shortened(columns: Mapping[str, Column], names: Iterable[str]) -> Mapping[str, Column]:
    """With every sequence cut by the same number of steps, so that it is quick to record."""
    cut = min((n for n in _lengths(columns, names) if n > 1), default=0) - FEWEST_STEPS
    if cut <= 0:
        return columns
    short = {}
    for name in names:
        table, _, _, time = column = columns[name]
        if time is not None and table.shape[time] > FEWEST_STEPS:
            short[name] = column._replace(table=table.narrow(time, 0, table.shape[time] - cut))
    return ChainMap(short, columns)  # type: ignore[arg-type]


def _lengths(columns: Mapping[str, Column], names: Iterable[str]) -> list[int]:
    return [c.table.shape[c.time] for c in (columns[n] for n in names) if c.time is not None]
