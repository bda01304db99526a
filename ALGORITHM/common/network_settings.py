"""The choices that shape a network, for settings to name without importing torch."""

from typing import Annotated, Literal

from UTIL.errors import SettingError
from UTIL.settings import Range
from UTIL.spaces import ObsSpace

Activation = Literal["relu", "tanh"]
EncoderKind = Literal["auto", "mlp", "cnn", "attention"]
Decay = Annotated[float, Range(0, 0.999999)]  # of a running mean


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


def check_encoder(space: ObsSpace, kind: EncoderKind, normalise: bool) -> None:
    encoder_for(space, kind)
    if normalise and not space.features:
        raise SettingError("normalise_obs", "has no effect: this team observes only images")
