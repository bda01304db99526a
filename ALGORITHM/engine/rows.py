"""One sample's program, as instructions on numbered rows. A tensor is an array of such numbers.

A row's low bits are flags. A *shared* row has one value for all the samples, and is computed once.
"""

import math
from bisect import bisect
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from ALGORITHM.engine.places import Place, RefusalError
from ALGORITHM.engine.runtime.native import OPERATIONS, SHIFT
from UTIL.spaces import Array

LIVE = 1  # a gradient flows through it to a parameter
OWN = 2  # each sample has its own value
POOLED = 4  # it is computed from a sum over the samples that has a gradient
CONSTANT = 8
MOST_ROWS = 8_000_000

# These differ from MAX and MIN only in their gradient at a tie.
ALIASES = {"AT_LEAST": "MAX", "AT_MOST": "MIN"}
# At a bound of `clamp`, torch 2.13 passes the whole gradient on. Later releases pass none at a
# number, and half at a tensor.
CLAMP_PASSES_AT_BOUNDS = torch.__version__.startswith("2.13.")
POINTWISE = {*OPERATIONS[: OPERATIONS.index("SUM")], *ALIASES}
NO_GRADIENT = {"LT", "LE", "EQ", "NE", "FLOOR", "ROUND", "ARGMAX"}
NOTHING = np.zeros(0, np.int64)
MIXES = "lets the samples of a batch affect each other"

any_flags = np.bitwise_or.reduce


class Matrix(NamedTuple):
    """Weights [out, in] that are read where they lie, and their place in the gradient."""

    source: int
    offset: int
    stride: int
    step: int
    gradient: tuple[int, int, int] | None = None  # offset, stride and step
    bias: tuple[int, int, int] | None = None  # source, offset and step


class Stored(NamedTuple):
    """A storage outside, whose elements have the numbers from `first` on."""

    first: int
    source: int
    in_gradient: Array  # each element's place there, or -1
    is_float32: bool


@dataclass(slots=True)
class Instruction:
    """The shapes of `out` and `reads` are:

    - pointwise, TOTAL, STORE, DEPOSIT, CHECK: all [n]; TOTAL adds up the product of its reads
    - SUM, AMAX, ARGMAX: [n]; [rows], cut at the n + 1 places in `table`; DOT: two such reads
    - PICK: [n]; [n, choice] and [n]
    - PRODUCT: [group, n, m]; [group, n, k] and [group, m, k]
    - LINEAR: [group, n]; [group, k] and perhaps a start [group, n]
    - BY_MEMBER: [group, n]; [group, k] and [1]
    - OUTER: nothing; [group, n] and [group, k]
    """

    op: str
    out: Array
    reads: list[Array]
    on_tiles: bool
    place: Place | None
    table: Array = None  # type: ignore[assignment]
    source: Any = 0  # a slot, or a `Matrix`

    @property
    def cycles(self) -> int:
        """Roughly, on one block."""
        if self.op in ("LINEAR", "PRODUCT", "BY_MEMBER"):
            return self.out.size * self.reads[0].shape[-1]
        if self.op == "OUTER":
            return self.reads[0].size * self.reads[1].shape[1]
        return 2 * (self.out.size + sum(rows.size for rows in self.reads))


class Builder:
    def __init__(self) -> None:
        self.code: list[Instruction] = []
        self.count = 1  # 0 stands for no row
        self.place: Place | None = None
        self.forward = True
        self.constants: dict[str, int] = {}
        self.values: dict[int, float] = {}
        self.stored: list[Stored] = []

    def new(self, shape: tuple[int, ...], flags: Any) -> Array:
        first, self.count = self.count, self.count + math.prod(shape)
        if self.count > MOST_ROWS:
            raise RefusalError("makes one sample's program too long", self.place)
        rows = np.arange(first << SHIFT, self.count << SHIFT, 1 << SHIFT).reshape(shape)
        rows |= flags
        return rows

    def add(self, op: str, out: Array, reads: list[Array], on_tiles: Any, **more: Any) -> Array:
        self.code.append(Instruction(op, out, reads, bool(on_tiles), self.place, **more))
        return out

    def rows(self, value: Any) -> Array:
        """Rows as they are, or those of a Python number."""
        if isinstance(value, np.ndarray | np.int64):
            return value  # type: ignore[return-value]
        key = float(value).hex()
        if key not in self.constants:
            self.constants[key] = row = int(self.new((), CONSTANT))
            self.values[row] = float(value)
        return np.array(self.constants[key])

    def constant(self, values: Array) -> Array:
        distinct, places = np.unique(values, return_inverse=True)
        rows = np.array([self.rows(value) for value in distinct.tolist()], np.int64)
        return rows[places].reshape(values.shape)

    def known(self, rows: Array) -> Array | None:
        """The values of rows that are all constants."""
        if not np.all(rows & CONSTANT):
            return None
        return np.array([self.values[row] for row in rows.ravel().tolist()]).reshape(rows.shape)

    def each(self, op: str, *operands: Any) -> Array:
        operands = tuple(map(self.rows, operands))
        shape = np.broadcast(*operands).shape
        table = np.empty((len(operands), *shape), np.int64)
        for at, operand in enumerate(operands):
            table[at] = operand
        table = table.reshape(len(operands), -1)
        flags = any_flags(table, 0)
        for at in (0, 1) if op == "ADD" else ():
            if len(factors := self.factors(table[at])) == 2:
                op, table = "MUL_ADD", np.array([*factors, table[1 - at]])
                break
        out = self._result(op, flags.shape, any_flags(flags), flags)
        return self.add(op, out, list(table), out.size and out[0] & OWN).reshape(shape)

    def fold(self, op: str, rows: Array, cuts: Array | None = None) -> Array:
        """Reduce the last axis, or else the runs of a flat array between `cuts`."""
        shape = rows.shape[:-1] if cuts is None else (len(cuts) - 1,)
        if cuts is None:
            if not rows.size:
                return np.full(shape, self.rows(0))
            if rows.shape[-1] == 1 and op != "ARGMAX":
                return rows[..., 0]
            cuts = np.arange(0, rows.size + 1, rows.shape[-1])
        rows = rows.flatten()
        flags = np.bitwise_or.reduceat(rows, cuts[:-1])
        out = self._result(op, flags.shape, any_flags(flags), flags)
        reads = self.factors(rows) if op == "SUM" else [rows]
        op = "DOT" if len(reads) == 2 else op
        return self.add(op, out, reads, out[0] & OWN, table=cuts).reshape(shape)

    def factors(self, rows: Array) -> list[Array]:
        """The two factors of flat `rows`, if the last instruction made them by MUL; else `[rows]`.

        To read the factors saves a pass, because a product that nothing reads is dropped.
        """
        last = self.code[-1] if self.code else None
        if last and last.op == "MUL" and last.on_tiles and rows.size:
            places = (rows >> SHIFT) - (last.out[0] >> SHIFT)
            if np.array_equal(last.out.take(places, mode="clip"), rows):
                return [read[places] for read in last.reads]
        return [rows]

    def total(self, op: str, rows: Array) -> Array:
        """The sum, or the maximum, over the samples."""
        flat = rows.flatten()
        self._unpooled(any_flags(flat))
        live = flat & LIVE
        out = self.new(flat.shape, live | live * POOLED)
        return self.add(op, out, [flat], True).reshape(rows.shape)

    def pick(self, choices: Array, index: Array) -> Array:
        """`choices[..., index]`, for an `index` that is shaped like the other axes."""
        if (known := self.known(index)) is not None:
            return np.take_along_axis(choices, known.astype(int)[..., None], -1)[..., 0]
        table, index = np.array(choices).reshape(-1, choices.shape[-1]), np.array(index)
        flags = any_flags(table, 1) | index.ravel() & ~LIVE
        out = self._result("PICK", flags.shape, any_flags(flags), flags)
        reads = [table, index.ravel()]
        return self.add("PICK", out, reads, any_flags(out) & OWN).reshape(index.shape)

    def check(self, rows: Array) -> None:
        """Leave the call to torch unless they are all true."""
        self.add("CHECK", NOTHING, [rows.flatten()], any_flags(rows, None) & OWN)

    def product(self, left: Array, right: Array) -> Array:
        """[group, n, m], from [group, n, k] and [group, m, k]."""
        flags = any_flags(left, None) | any_flags(right, None)
        out = self._result("PRODUCT", (*left.shape[:2], right.shape[1]), flags, flags)
        return self.add("PRODUCT", out, [left.copy(), right.copy()], flags & OWN)

    def linear(self, rows: Array, matrix: Matrix, n: int, start: Array | None = None) -> Array:
        """[group, n], from [group, k]."""
        reads = [rows.copy()]
        if start is not None:
            reads.append(np.broadcast_to(start, (len(rows), n)).copy())
            if bias := self._matrix(reads[1] & ~LIVE):
                matrix = matrix if bias.stride else matrix._replace(bias=(*bias[:2], bias.step))
        flags = OWN | LIVE * bool(matrix.gradient)
        for read in reads:
            flags |= any_flags(read, None)
        out = self._result("LINEAR", (len(rows), n), flags, flags)
        return self.add("LINEAR", out, reads, True, source=matrix)

    def by_member(self, rows: Array, member: Array, table: Array, n: int) -> Array:
        """[group, n], from [group, k] and a captured `table` [member, k + 1, at least n]."""
        matrix = self._matrix(table.reshape(-1, table.shape[-1]))
        assert matrix and matrix.step == 1
        matrix = matrix._replace(stride=table.shape[-1], step=len(table))
        out = self.new((len(rows), n), OWN)
        return self.add("BY_MEMBER", out, [rows.copy(), member.copy()], True, source=matrix)

    def matmul(self, left: Array, right: Array, start: Array | None = None) -> Array:
        """[group, n, m], from [group, n, k] and [group, k, m], added to `start`."""
        shape = (*left.shape[:2], right.shape[2])
        if not (left.size and right.size):
            return np.broadcast_to(self.rows(0) if start is None else start, shape)
        starts: Any = [None] * len(left) if start is None else np.broadcast_to(start, shape)
        if (out := self._by_weights(left, right, starts)) is not None:
            return out
        turned = starts if start is None else starts.mT
        if (out := self._by_weights(right.mT, left.mT, turned)) is not None:
            return out.mT
        out = self.product(left, right.mT)
        return out if start is None else self.each("ADD", out, start)

    def _by_weights(self, rows: Array, weights: Array, starts: Any) -> Array | None:
        if weights[0, 0, 0] & OWN or not any_flags(rows, None) & OWN:
            return None
        (groups, n, _), m = rows.shape, weights.shape[2]
        if groups > 1 and (weights == weights[0]).all():
            rows, weights = rows.reshape(1, groups * n, -1), weights[:1]
            starts = [None] if starts[0] is None else starts.reshape(1, -1, m)
        matrices = [self._matrix(each.T) for each in weights]
        if None in matrices:
            return None
        parts = zip(rows, matrices, starts, strict=True)
        return np.array([self.linear(x, w, m, s) for x, w, s in parts]).reshape(groups, n, m)  # type: ignore[arg-type]

    def _matrix(self, weights: Array) -> Matrix | None:
        first = int(weights[0, 0]) >> SHIFT
        at = bisect(self.stored, first, key=lambda stored: stored.first)
        if not at or not self.stored[at - 1].is_float32 or (steps := _steps(weights)) is None:
            return None
        stored = self.stored[at - 1]
        corners = weights[[0, 0, -1, -1], [0, -1, 0, -1]] >> SHIFT
        if corners.min() < stored.first or corners.max() >= stored.first + len(stored.in_gradient):
            return None
        matrix = Matrix(stored.source, first - stored.first, steps[0] >> SHIFT, steps[1] >> SHIFT)
        if not weights[0, 0] & LIVE:
            return matrix
        places = stored.in_gradient[(weights >> SHIFT) - stored.first]
        steps = _steps(places)
        return steps and matrix._replace(gradient=(int(places[0, 0]), *steps))

    def _result(self, op: str, shape: tuple[int, ...], common: Any, own: Any) -> Array:
        """New rows, given the flags of all the operands and of each one's own."""
        common = int(common) & (OWN | POOLED)
        if common & OWN:
            self._unpooled(common)
        has_gradient = self.forward and op not in NO_GRADIENT
        return self.new(shape, own & LIVE | common if has_gradient else common)

    def _unpooled(self, flags: Any) -> None:
        if flags & POOLED:
            raise RefusalError(MIXES, self.place)


def _steps(table: Array) -> tuple[int, int] | None:
    """From one row to the next and from one column to the next, if those are the same all over."""
    down, across = table[1:, 0] - table[:-1, 0], table[:, 1:] - table[:, :-1]
    steps = int(down[0]) if down.size else 0, int(across[0, 0]) if across.size else 0
    return steps if (down == steps[0]).all() and (across == steps[1]).all() else None
