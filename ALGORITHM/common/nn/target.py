"""Target networks."""

import copy
from typing import Any, Self

import torch
from torch import nn

from ALGORITHM import engine


class Target(nn.Module):
    """A lagging copy of a network's weights. It shares the network's buffers, such as normalisers.

        self.target_model = Target(self.model)

    An off-policy learner moves every `Target` among its attributes as it moves its own.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        shared: dict[int, Any] = {id(buffer): buffer for buffer in network.buffers()}
        self.network = copy.deepcopy(network, shared).requires_grad_(False).eval()
        self.lagging: list[torch.Tensor] = list(self.network.parameters())
        self.online: list[torch.Tensor] = list(network.parameters())

    def forward(self, *inputs: Any) -> Any:
        """What the network gives for these inputs, with the lagging weights."""
        return self.network(*inputs)

    def train(self, mode: bool = True) -> Self:
        """It never trains, so it drops nothing out and leaves the shared statistics alone."""
        return self

    def follow(self, share: float = 1.0) -> None:
        """Move this share of the way to the online network."""
        lagging, online = self.lagging, self.online
        if not lagging:
            return
        # torch makes a whole copy exact, and is slow to call for a small step at every update.
        if engine.on_host(lagging[0]) and share < 0.5 and engine.blend(lagging, online, share):
            torch.autograd.graph.increment_version(lagging)
        else:
            with torch.no_grad():
                torch._foreach_lerp_(lagging, online, share)
