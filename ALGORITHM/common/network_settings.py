"""The choices that shape a network, for settings to name without importing torch."""

from typing import Literal

from UTIL.errors import SettingError
from UTIL.spaces import ObsSpace

Activation = Literal["relu", "tanh"]
EncoderKind = Literal["auto", "mlp", "cnn", "attention"]


def encoder_for(space: ObsSpace, kind: EncoderKind) -> EncoderKind:
    """What "auto" means for this space. Raises `SettingError` if `kind` cannot read it."""
    if kind == "cnn" and not space.images and len(space.layout) != 3:
        raise SettingError(
            "encoder", '"cnn" needs images or a grid with 3 axes, and this team observes neither'
        )
    if kind == "attention" and space.entities is None:
        raise SettingError(
            "encoder", '"attention" needs a mission that lays its observations out as entities'
        )
    if kind == "auto":
        return "cnn" if space.images else "mlp"
    return kind
