"""Running statistics that bring inputs and targets to a standard scale."""

import numpy as np
import torch
from torch import Tensor, nn

from ALGORITHM.common.nn.sums import add_sums
from ALGORITHM.engine import on_host
from UTIL.group import Group

LIMIT = 10.0  # standard deviations at which an observation is clipped
MIN_VARIANCE = 1e-8


class Normaliser(nn.Module):
    """The mean and spread of each of `width` features. They move only in `update`.

    For instance:

        self.scale = Normaliser(setup.spec.obs.features)
        self.scale.update(rollout.obs, rollout.valid, self.setup.group)
        inputs = self.scale(rollout.obs)
    """

    count: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("std", torch.ones(width))

    def forward(self, values: Tensor) -> Tensor:
        """Observations [..., width], standardised and clipped."""
        return self.standardise(values).clamp(-LIMIT, LIMIT)

    def standardise(self, values: Tensor) -> Tensor:
        """`values` [..., width] less the mean, over the standard deviation. Nothing is clipped."""
        return (values - self.mean) / self.std

    def restore(self, values: Tensor) -> Tensor:
        """The inverse of `standardise`, on `values` [..., width]."""
        return values * self.std + self.mean

    def update(
        self, values: Tensor, valid: Tensor | None = None, group: Group | None = None
    ) -> None:
        """Take in the rows of `values` [..., width] where `valid` [...], from every rank."""
        self._merge(*moments(values, valid, group))

    def _merge(self, count: Tensor, mean: Tensor, variance: Tensor) -> None:
        share = count / (self.count + count).clamp(min=1)
        shift = mean - self.mean
        merged = torch.lerp(self.std.double().square(), variance, share)
        merged += share * (1 - share) * shift.square()
        self.count += count.long()
        self.mean += share * shift
        self.std.copy_(merged.clamp(min=MIN_VARIANCE).sqrt())


def moments(
    values: Tensor, valid: Tensor | None = None, group: Group | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Count [], mean [width] and variance [width] in float64, over every rank's valid rows.

    Whole numbers in `valid` say how often each row counts.
    """
    rows = values.detach().reshape(-1, values.shape[-1])
    valid = torch.ones_like(rows[:, 0], dtype=torch.bool) if valid is None else valid.reshape(-1)
    sums = _sums(rows, valid)
    if group is not None:
        group.sum(sums)
    mean, square = (sums[1:] / sums[0].clamp(min=1)).chunk(2)
    return sums[0], mean, (square - mean.square()).clamp(min=0)


def _sums(rows: Tensor, valid: Tensor) -> Tensor:
    """The count, each column's sum and each one's sum of squares, in float64."""
    is_plain = rows.dtype in (torch.float32, torch.float64) and valid.dtype == torch.bool
    if is_plain and on_host(rows):
        sums = np.zeros(1 + 2 * rows.shape[1])
        add_sums(rows.contiguous().numpy(), valid.numpy().view(np.uint8), sums)
        return torch.from_numpy(sums)
    times = valid.double()
    rows = rows.to(torch.float64, copy=True).masked_fill_(times[:, None] == 0, 0)  # the only copy
    return torch.cat([times.sum(0, True), rows.T.mv(times), rows.square_().T.mv(times)])
