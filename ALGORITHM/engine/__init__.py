"""Runs a function of tensors, and its gradient, as one sample's program on tiles of samples.

recorder.py -> lowering.py, operations/ -> gradient.py -> program.py -> runtime/
"""

from ALGORITHM.engine.by_member import ByMember
from ALGORITHM.engine.calls import on_host, recording
from ALGORITHM.engine.function import Function, draw
from ALGORITHM.engine.inputs import Column
from ALGORITHM.engine.runtime.native import adam, blend, build_in_use

__all__ = [
    "ByMember",
    "Column",
    "Function",
    "adam",
    "blend",
    "build_in_use",
    "draw",
    "on_host",
    "recording",
]
