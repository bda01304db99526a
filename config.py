"""HMP's address for the global settings, which are declared in UTIL/global_config.py."""

from UTIL.config_args import ChainVar
from UTIL.global_config import GlobalConfig

__all__ = ["ChainVar", "GlobalConfig"]
