"""Messages over a pipe: a length, then that many bytes.

The step path pickles nothing: an empty request means "step", and an empty reply "done".
"""

import os
import pickle
from typing import Any

import cloudpickle

HEADER = 8
EMPTY = bytes(HEADER)


def write(fd: int, body: bytes) -> None:
    if not body:
        os.write(fd, EMPTY)
        return
    rest = memoryview(len(body).to_bytes(HEADER, "little") + body)
    while rest:
        rest = rest[os.write(fd, rest) :]


def read(fd: int) -> bytes:
    """The next message's body. Raises EOFError when the other end has gone."""
    header = os.read(fd, HEADER)  # a pipe never splits so short a write
    if header == EMPTY:
        return b""
    if not header:
        raise EOFError
    parts, missing = [], int.from_bytes(header, "little")
    while missing:
        parts.append(os.read(fd, min(missing, 1 << 16)))
        if not parts[-1]:
            raise EOFError
        missing -= len(parts[-1])
    return b"".join(parts)


def dumps(value: Any) -> bytes:
    """Pickle a worker's answer: plainly if that works, which is several times faster."""
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):
        return cloudpickle.dumps(value)
