"""The processes that train one run together."""

from typing import Any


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
