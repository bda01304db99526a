"""The processes that train one run together."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Group:
    """A group of one. Under torchrun, a subclass spans the ranks.

    Every rank must make the same calls in the same order.
    """

    rank = 0
    size = 1

    def sum(self, values: Any) -> None:
        """Replace a numpy array or a tensor by its sum over the ranks."""

    def gather(self, value: Any) -> list[Any]:
        """Every rank's `value`, in rank order."""
        return [value]

    def share(self, n_envs: int) -> range:
        """The ids of this rank's envs."""
        return range(n_envs * self.rank // self.size, n_envs * (self.rank + 1) // self.size)

    def device(self, setting: str) -> str:
        """What a `device` setting means for this rank."""
        return setting

    def from_first(self, make: Callable[[], T]) -> T:
        """What `make` gives on rank 0, which alone calls it. A refusal reaches every rank."""
        return make()
