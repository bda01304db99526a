from collections.abc import Sequence

from ALGORITHM.ppo.mlp import Mlp, Scaler
from UTIL.spaces import Array

class Critic(Mlp):
    def values(self, index: Array, obs: Array, context: Array, out: Array) -> None: ...
    def add_gradient(
        self, index: Array, obs: Array, context: Array, target: Array, weight: float, totals: Array
    ) -> None: ...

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
    def add_gradient(
        self,
        index: Array,
        obs: Array,
        mask: Array,
        actions: Array,
        old_log_prob: Array,
        advantage: Array,
        clip: float,
        entropy_coef: float,
        weight: float,
        totals: Array,
    ) -> None: ...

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
