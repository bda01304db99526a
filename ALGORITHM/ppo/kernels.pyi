from collections.abc import Sequence

from ALGORITHM.ppo.batch import Batch, Objective
from ALGORITHM.ppo.mlp import Mlp, Scaler
from ALGORITHM.ppo.relay import Relay
from UTIL.spaces import Array

class Critic(Mlp):
    def values(self, index: Array, obs: Array, context: Array, out: Array) -> None: ...

class Actor(Mlp):
    def __init__(
        self,
        parameters: list[Array],
        gradients: list[Array],
        activation: str,
        scaler: Scaler,
        choices: Sequence[int],
    ) -> None: ...
    def act(
        self,
        index: Array,
        obs: Array,
        mask: Array,
        noise: Array | None,
        actions: Array,
        log_prob: Array,
    ) -> None: ...

class Gradients(Relay):
    def __init__(
        self,
        actors: list[list[Actor]],
        critics: list[list[Critic]],
        batch: Batch,
        objective: Objective,
        totals: Array,
    ) -> None: ...
    def add(self, pieces: list[Array], weight: float) -> None: ...

def adam_step(
    weights: Array,
    gradient: Array,
    mean: Array,
    square: Array,
    max_norm: float,
    clip_eps: float,
    beta1: float,
    beta2: float,
    size: float,
    eps: float,
) -> None: ...
