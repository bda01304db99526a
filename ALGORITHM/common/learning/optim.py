"""Adam on one flat vector. `torch.optim` takes over a second to import, and steps more slowly."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from ALGORITHM import engine
from ALGORITHM.engine.places import in_words, place_now
from UTIL.errors import DivergedError
from UTIL.group import Group
from UTIL.state import Stateful

CLIP_EPS = 1e-6


class Adam(Stateful):
    """Kingma and Ba (2015), with the gradient's norm clipped. With `betas[0] == 0` it is RMSProp.

        optimiser = Adam(network.parameters())
        optimiser.minimise(loss, lr=1e-3)

    The parameters become views of `weights`, so move them to their device first. One that got no
    gradient counts as having a gradient of zero. With a `group`, `minimise` averages over ranks.
    """

    saved = ("steps", "mean", "square")

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        max_grad_norm: float | None = None,
        betas: Sequence[float] = (0.9, 0.999),
        eps: float = 1e-8,
        group: Group | None = None,
    ) -> None:
        if not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"Adam's betas must be from 0 to below 1, not {tuple(betas)}.")
        self.parameters = list(parameters)
        self.max_grad_norm = max_grad_norm
        self.betas = betas
        self.eps = eps
        self.group = group or Group()
        self._flatten()

    def follow_parameters(self) -> None:
        """Start again if the parameters have been moved to another device or precision."""
        if self.parameters[0].data_ptr() != self.weights.data_ptr():
            self._flatten()

    def _flatten(self) -> None:
        self.weights = torch.cat([p.detach().reshape(-1) for p in self.parameters])
        self.gradient = torch.zeros_like(self.weights)
        self._grads = self._views(self.gradient)
        for parameter, weights in zip(self.parameters, self._views(self.weights), strict=True):
            parameter.data = weights
        self._attach()
        self.count = self.weights.new_zeros((), dtype=torch.float64)  # of steps taken
        self.mean = torch.zeros_like(self.weights)
        self.square = torch.zeros_like(self.weights)

    @property
    def steps(self) -> int:
        """`count`, read back to the host."""
        return int(self.count.item())

    @steps.setter
    def steps(self, steps: int) -> None:
        self.count.fill_(steps)

    def tensors(self) -> list[Tensor]:
        """All that a step changes."""
        return [self.weights, self.gradient, self.mean, self.square, self.count]

    def minimise(self, loss: Tensor, lr: float | Tensor, enabled: Tensor | None = None) -> None:
        """One `step` down the scalar `loss`. Other networks that it passes through stay put."""
        self.backward(loss)
        self.descend(lr, enabled)

    def descend(self, lr: float | Tensor, enabled: Tensor | None = None) -> float | Tensor:
        """Follow the ranks' mean `gradient`. Returns its norm before the clip."""
        if self.group.size > 1:
            self.group.sum(self.gradient)
            self.gradient.div_(self.group.size)
        return self._step(lr, enabled)

    def backward(self, loss: Tensor) -> None:
        """Set `gradient` to that of `loss`, whatever it held."""
        trained = [p for p in self.parameters if p.requires_grad]
        found = iter(torch.autograd.grad(loss, trained, materialize_grads=True) if trained else ())
        parts = [next(found) if p.requires_grad else torch.zeros_like(p) for p in self.parameters]
        torch.cat([part.reshape(-1) for part in parts], out=self.gradient)
        self._attach()

    def zero_grad(self) -> None:
        """Clear the parameters' gradients."""
        self.gradient.zero_()
        self._attach()

    def gather(self) -> None:
        """Copy in the `.grad`s that no longer view `gradient`, as after a module's `zero_grad`."""
        for parameter, own in zip(self.parameters, self._grads, strict=True):
            if (grad := parameter.grad) is not own:
                parameter.grad = own.zero_() if grad is None else own.copy_(grad.detach())

    def step(self, lr: float | Tensor, enabled: Tensor | None = None) -> None:
        """Follow the parameters' `.grad`s, unless `enabled` (a 0-d bool tensor) is false.

        It reads nothing back from a GPU. In a graph, an `lr` that moves must be a 0-d tensor.
        """
        self.gather()
        self._step(lr, enabled)

    def _step(self, lr: float | Tensor, enabled: Tensor | None) -> float | Tensor:
        """On the CPU, a gradient that is not finite is an error, and changes nothing."""
        on_host = engine.on_host(self.count)
        if on_host and enabled is not None and not enabled:
            return 0.0
        if on_host and self.weights.dtype == torch.float32 and not getattr(lr, "ndim", 0):
            state = self.weights, self.gradient, self.mean, self.square, self.count
            found = engine.adam(*state, float(lr), self.eps, self.betas, self.max_grad_norm)
            _require_finite(found)
            return found
        norm = torch.linalg.vector_norm(self.gradient)
        if on_host:
            _require_finite(norm.item())
        if self.max_grad_norm:
            self.gradient.mul_((self.max_grad_norm / (norm + CLIP_EPS)).clamp_(max=1))
        self._step_in_tensors(lr, enabled)
        return norm

    def _step_in_tensors(self, lr: float | Tensor, enabled: Tensor | None) -> None:
        gradient = self.gradient
        on: float | Tensor = 1.0
        if enabled is not None:
            # A disabled step may be an empty batch's, whose gradient is NaN.
            gradient, on = gradient.where(enabled, 0), enabled.to(gradient.dtype)
            lr = lr * on
        self.count.add_(on)
        steps = self.count.clamp(min=1)
        root = (1 - self.betas[1] ** steps).sqrt()
        size = lr * root / (1 - self.betas[0] ** steps)
        self.mean.lerp_(gradient, on * (1 - self.betas[0]))
        self.square.lerp_(gradient.square(), on * (1 - self.betas[1]))
        spread = self.square.sqrt().add_(root, alpha=self.eps)
        self.weights.addcdiv_(self.mean * size, spread, value=-1)

    def _views(self, flat: Tensor) -> list[Tensor]:
        parts = flat.split([p.numel() for p in self.parameters])
        return [part.view(p.shape) for part, p in zip(parts, self.parameters, strict=True)]

    def _attach(self) -> None:
        for parameter, own in zip(self.parameters, self._grads, strict=True):
            if parameter.grad is not own:
                parameter.grad = own


def _require_finite(norm: float) -> None:
    if not math.isfinite(norm):
        place = place_now(None)
        at = f" at {in_words(place)}" if place else ""
        raise DivergedError(f"the gradient of the step{at} is not finite.")
