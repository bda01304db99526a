"""The settings of A2C."""

from ALGORITHM.ppo.foundation import ActorCriticSettings
from UTIL.lazy import lazy_attributes
from UTIL.settings import Count

__getattr__ = lazy_attributes(A2C="ALGORITHM.a2c.a2c")


class AlgorithmConfig(ActorCriticSettings):
    rollout_steps: Count = 5  # Frames between updates.
