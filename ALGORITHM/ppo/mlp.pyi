from UTIL.spaces import Array

Scaler = tuple[Array, Array, float] | None

class Mlp:
    def __init__(
        self, parameters: list[Array], gradients: list[Array], activation: str, scaler: Scaler
    ) -> None: ...
