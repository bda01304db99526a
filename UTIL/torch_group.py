"""The ranks of a torchrun launch, joined by torch.distributed."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Self

import numpy as np
import torch
import torch.distributed as dist

from UTIL.errors import RunError, TeamfoldError
from UTIL.group import Group, T


class TorchGroup(Group):
    """gloo carries what lies on the CPU, and nccl what lies on a GPU."""

    def __init__(self, timeout_s: float) -> None:
        self.rank = int(os.environ["RANK"])
        self.size = int(os.environ["WORLD_SIZE"])
        self._timeout = timedelta(seconds=timeout_s)

    def __enter__(self) -> Self:
        nccl = torch.cuda.is_available() and dist.is_nccl_available()
        with self._talking():
            dist.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo", timeout=self._timeout)
        return self

    def __exit__(self, *_: object) -> None:
        dist.destroy_process_group()

    def sum(self, values: Any) -> None:
        with self._talking():
            dist.all_reduce(torch.from_numpy(values) if isinstance(values, np.ndarray) else values)

    def gather(self, value: Any) -> list[Any]:
        values = [None] * self.size
        with self._talking():
            dist.all_gather_object(values, value)
        return values

    def device(self, setting: str) -> str:
        if setting == "cuda" and torch.cuda.is_available():
            return f"cuda:{os.environ['LOCAL_RANK']}"
        return setting

    def from_first(self, make: Callable[[], T]) -> T:
        made: list[Any] = [None]
        if self.rank == 0:
            try:
                made = [make()]
            except TeamfoldError as error:
                made = [error]
        with self._talking():  # `gather` would pad every rank's nothing to a resume state's size
            dist.broadcast_object_list(made, src=0)
        if isinstance(made[0], TeamfoldError):
            raise made[0]
        return made[0]

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            first_line = str(error).partition("\n")[0]
            raise RunError(
                f"Rank {self.rank} has lost another rank, so the run ends. Launch it again with "
                f"--resume to go on from its last checkpoint. ({first_line})"
            ) from None
