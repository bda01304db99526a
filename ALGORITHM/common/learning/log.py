"""An update's named numbers, kept on the device until its end."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ALGORITHM.engine import on_host
from UTIL.group import Group

Number = Tensor | float


class Log:
    """A vector has an entry for each agent. Names that begin with `_` are no metrics."""

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self._zero = torch.zeros((), device=device, dtype=dtype)
        self._calls: list[tuple[Mapping[str, Number], Number]] = []

    def add(self, numbers: Mapping[str, Number], weight: Number) -> None:
        self._calls.append((numbers, weight))

    def clear(self) -> None:
        self._calls = []

    def pop(self) -> dict[str, Tensor]:
        """Each name's weighted mean over the calls. Of a name with `_`, the last value."""
        calls, self._calls = self._calls, []
        entries: dict[str, list[tuple[Number, Number]]] = {}
        for numbers, weight in calls:
            for name, number in numbers.items():
                if name[:1] == "_":
                    entries.pop(name, None)
                elif getattr(number, "ndim", 0):
                    name = name.removesuffix("/agent") + "/agent"
                entries.setdefault(name, []).append((number, weight))
        return {name: self._mean(pairs) for name, pairs in entries.items()}

    @torch.no_grad()
    def take(self, group: Group) -> tuple[list[str], Tensor]:
        """The metrics' names, and each one's mean over the calls and the ranks."""
        means = {name: mean for name, mean in self.pop().items() if name[:1] != "_"}
        if not means:
            return [], self._zero.new_zeros(0)
        names = []
        for name, mean in means.items():
            names += [f"{name}{agent}" for agent in range(len(mean))] if mean.ndim else [name]
        joined = torch.hstack(list(means.values())).to(self._zero.dtype)
        group.sum(joined)
        return names, joined / group.size

    def _mean(self, pairs: list[tuple[Number, Number]]) -> Tensor:
        if len(pairs) == 1:
            return self._tensor(pairs[0][0])
        numbers, weights = zip(*pairs, strict=True)
        values = self._stacked(numbers).to(self._zero.dtype)
        if all(not isinstance(x, Tensor) and x == weights[0] for x in weights):
            return values.mean(-1)
        shares = self._stacked(weights)
        # A value of weight 0 may be an empty minibatch's NaN.
        total = (values * shares).where(shares != 0, 0).sum(-1)
        return total / shares.sum(-1).clamp(min=1e-30)

    def _stacked(self, numbers: Sequence[Number]) -> Tensor:
        if on_host(self._zero) and not any(isinstance(x, Tensor) for x in numbers):
            return self._zero.new_tensor(numbers)
        tensors = list(map(self._tensor, numbers))
        is_mixed = len({tensor.ndim for tensor in tensors}) > 1
        return torch.stack(torch.broadcast_tensors(*tensors) if is_mixed else tensors, -1)

    def _tensor(self, number: Number) -> Tensor:
        if isinstance(number, Tensor):
            return number
        return torch.full_like(self._zero, number)  # a graph may not copy from the host
