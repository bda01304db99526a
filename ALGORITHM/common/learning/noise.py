"""Random numbers as a function of a seed and a counter, so that a graph can draw them."""

import math
from collections.abc import Callable, Sequence
from ctypes import c_int64

import numpy as np
import torch
from torch import Tensor

from ALGORITHM.common.learning.splitmix import fill_keys, fill_normal, fill_uniform
from ALGORITHM.engine import draw, on_host
from UTIL.state import Stateful

# SplitMix64 (Steele et al., 2014). torch has no arithmetic on uint64, so these are signed.
GAMMA = 0x9E3779B97F4A7C15 - 2**64
ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))
FRACTION_BITS = {torch.float32: 23, torch.float64: 52}
AS_NUMPY = {torch.float32: np.float32, torch.float64: np.float64, torch.int64: np.int64}


class Noise(Stateful):
    """One stream, which is the same on every device. On a GPU a draw is 15 launches."""

    saved = ("seed", "counter")

    def __init__(
        self, seed: int, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32
    ) -> None:
        self.seed = torch.tensor(seed, dtype=torch.int64, device=device)
        self.counter = torch.zeros_like(self.seed)  # numbers drawn so far
        self.dtype = dtype

    def tensors(self) -> list[Tensor]:
        """All that a draw changes."""
        return [self.counter]

    def keys(self, shape: Sequence[int]) -> Tensor:
        """int64 [*shape], no two alike. Sorting by them shuffles."""
        if (drawn := self._compiled(fill_keys, shape, torch.int64)) is not None:
            return drawn
        count = math.prod(shape)
        keys = torch.arange(1, count + 1, device=self.seed.device).add_(self.counter)
        keys = torch.add(self.seed, keys, alpha=GAMMA)
        self.counter.add_(count)
        # SplitMix64's last shift is left out: it leaves the high bits, which are used, as they are.
        for shift, factor in ROUNDS:
            keys = ((keys >> shift) & (2 ** (64 - shift) - 1)).bitwise_xor_(keys).mul_(factor)
        return keys.view(tuple(shape))

    def uniform(self, shape: Sequence[int]) -> Tensor:
        """[*shape], between 0 and 1 and never at either."""
        return draw(self._uniform, shape)

    def normal(self, shape: Sequence[int]) -> Tensor:
        """Standard normal [*shape]."""
        return draw(self._normal, shape)

    def integers(self, high: int, shape: Sequence[int]) -> Tensor:
        """int64 [*shape], from 0 up to but not including `high`."""
        return draw(lambda size: self._uniform(size, torch.float64).mul_(high).long(), shape)

    def permutation(self, count: int) -> Tensor:
        """int64 [count]: the numbers below `count`, shuffled."""
        return self.keys((count,)).argsort()

    def _uniform(self, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
        dtype = dtype or self.dtype
        bits = FRACTION_BITS[dtype]
        if (drawn := self._compiled(fill_uniform, shape, dtype, bits)) is not None:
            return drawn
        whole = (self.keys(shape) >> (64 - bits)).to(dtype)
        return whole.mul_(2.0**-bits).add_(0.5 + 2.0 ** -(bits + 1))

    def _normal(self, shape: Sequence[int]) -> Tensor:
        if self.dtype == torch.float32:
            drawn = self._compiled(fill_normal, shape, self.dtype, FRACTION_BITS[self.dtype])
            if drawn is not None:
                return drawn
        return self._uniform(shape).mul_(2).sub_(1).erfinv_().mul_(math.sqrt(2))

    def _compiled(
        self, fill: Callable[..., None], shape: Sequence[int], dtype: torch.dtype, *more: int
    ) -> Tensor | None:
        """None where only torch may touch the tensors."""
        if not on_host(self.seed):
            return None
        drawn = np.empty(shape, AS_NUMPY[dtype])
        seed, counter = (c_int64.from_address(x.data_ptr()) for x in (self.seed, self.counter))
        fill(drawn.reshape(-1), seed.value, counter.value, *more)
        counter.value += drawn.size
        return torch.from_numpy(drawn)
