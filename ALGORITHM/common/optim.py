"""Adam on one flat vector. `torch.optim` takes over a second to import, and steps more slowly."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from UTIL.state import Stateful

CLIP_EPS = 1e-6


class Adam(Stateful):
    """Kingma and Ba (2015), with the gradient's norm clipped. With `betas[0] == 0` it is RMSProp.

    The parameters become views of `weights`, and their `.grad`s views of `gradient`. So move them
    to their device first, and clear gradients with this `zero_grad`, never with the module's.
    """

    saved = ("steps", "mean", "square")

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        max_grad_norm: float | None = None,
        betas: Sequence[float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        self.parameters = list(parameters)
        self.max_grad_norm = max_grad_norm
        self.betas = betas
        self.eps = eps
        self.weights = torch.cat([p.detach().reshape(-1) for p in self.parameters])
        self.gradient = torch.zeros_like(self.weights)
        sizes = [p.numel() for p in self.parameters]
        views = zip(self.weights.split(sizes), self.gradient.split(sizes), strict=True)
        for parameter, (weights, gradient) in zip(self.parameters, views, strict=True):
            parameter.data = weights.view(parameter.shape)
            parameter.grad = gradient.view(parameter.shape)
        self.steps = 0
        self.mean = torch.zeros_like(self.weights)
        self.square = torch.zeros_like(self.weights)

    def zero_grad(self) -> None:
        self.gradient.zero_()

    def minimise(self, loss: Tensor, lr: float) -> None:
        """One step down `loss`. Other networks that it passes through get no gradients."""
        self.zero_grad()
        loss.backward(inputs=self.parameters)
        self.step(lr)

    def step(self, lr: float) -> None:
        if self.max_grad_norm:
            norm = torch.linalg.vector_norm(self.gradient)
            self.gradient.mul_((self.max_grad_norm / (norm + CLIP_EPS)).clamp_(max=1))
        size, eps = self.advance(lr)
        self.mean.lerp_(self.gradient, 1 - self.betas[0])
        self.square.mul_(self.betas[1]).addcmul_(
            self.gradient, self.gradient, value=1 - self.betas[1]
        )
        self.weights.addcdiv_(self.mean, self.square.sqrt().add_(eps), value=-size)

    def advance(self, lr: float) -> tuple[float, float]:
        """Count a step, and return its size and epsilon with both bias corrections folded in."""
        self.steps += 1
        root = math.sqrt(1 - self.betas[1] ** self.steps)
        return lr * root / (1 - self.betas[0] ** self.steps), self.eps * root
