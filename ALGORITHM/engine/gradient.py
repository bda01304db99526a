"""Adds a program's backward pass. At ties and bounds the gradients are torch's."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np

from ALGORITHM.engine.places import Place, RefusalError
from ALGORITHM.engine.rows import (
    CLAMP_PASSES_AT_BOUNDS,
    LIVE,
    MIXES,
    NOTHING,
    OWN,
    POINTWISE,
    POOLED,
    Builder,
    Instruction,
    Matrix,
    any_flags,
)
from ALGORITHM.engine.runtime.native import SHIFT
from UTIL.spaces import Array

OUTER_GROUPS = 8  # a weight's gradient is taken for so many steps of a sequence at once
WITHIN = "LE" if CLAMP_PASSES_AT_BOUNDS else "LT"

Rule = Callable[..., Array]


def _same(f: Rule, g: Array, *_: Array) -> Array:
    return g


def _of_winner(f: Rule, g: Array, loses: Array, tie: Array) -> Array:
    return f("WHERE", loses, 0, f("WHERE", tie, f("MUL", g, 0.5), g))


def _between(f: Rule, g: Array, y: Array, a: Array, low: Array, high: Array) -> Array:
    return f("WHERE", f(WITHIN, low, a), f("WHERE", f(WITHIN, a, high), g, 0), 0)


def _by_base(f: Rule, g: Array, y: Array, a: Array, b: Array) -> Array:
    slope = f("MUL", b, f("POW", a, f("SUB", b, 1)))
    return f("WHERE", f("EQ", b, 0), 0, f("MUL", g, slope))


def _by_exponent(f: Rule, g: Array, y: Array, a: Array, b: Array) -> Array:
    flat = f("MUL", f("EQ", a, 0), f("LE", 0, b))
    return f("MUL", g, f("WHERE", flat, 0, f("MUL", y, f("LOG", a))))


def _by_angle(f: Rule, g: Array, a: Array, b: Array) -> Array:
    return f("DIV", g, f("MUL_ADD", a, a, f("MUL", b, b)))


def _bell(f: Rule, a: Array) -> Array:
    return f("MUL", f("EXP", f("MUL", a, f("MUL", a, -1))), 2 / math.sqrt(math.pi))


# For each operand: its gradient, from the result's gradient g, the result y and the operands.
DERIVATIVES: dict[str, tuple[Rule | None, ...]] = {
    "ADD": (_same, _same),
    "SUB": (_same, lambda f, g, *_: f("MUL", g, -1)),
    "MUL": (lambda f, g, y, a, b: f("MUL", g, b), lambda f, g, y, a, b: f("MUL", g, a)),
    "MUL_ADD": (
        lambda f, g, y, a, b, c: f("MUL", g, b),
        lambda f, g, y, a, b, c: f("MUL", g, a),
        _same,
    ),
    "DIV": (
        lambda f, g, y, a, b: f("DIV", g, b),
        lambda f, g, y, a, b: f("MUL", f("MUL", g, -1), f("DIV", y, b)),
    ),
    "MAX": (
        lambda f, g, y, a, b: _of_winner(f, g, f("LT", a, b), f("EQ", a, b)),
        lambda f, g, y, a, b: _of_winner(f, g, f("LT", b, a), f("EQ", a, b)),
    ),
    "MIN": (
        lambda f, g, y, a, b: _of_winner(f, g, f("LT", b, a), f("EQ", a, b)),
        lambda f, g, y, a, b: _of_winner(f, g, f("LT", a, b), f("EQ", a, b)),
    ),
    "AT_LEAST": (
        lambda f, g, y, a, b: f("WHERE", f(WITHIN, b, a), g, 0),
        lambda f, g, y, a, b: f("WHERE", f("LT", a, b), g, 0),
    ),
    "AT_MOST": (
        lambda f, g, y, a, b: f("WHERE", f(WITHIN, a, b), g, 0),
        lambda f, g, y, a, b: f("WHERE", f("LT", b, a), g, 0),
    ),
    "CLAMP": (_between, None, None),
    "GELU": (lambda f, g, y, a: f("GELU_BACK", g, a),),
    "WHERE": (
        None,
        lambda f, g, y, a, b, c: f("WHERE", a, g, 0),
        lambda f, g, y, a, b, c: f("WHERE", a, 0, g),
    ),
    "ABS": (lambda f, g, y, a: f("MUL", g, f("SUB", f("LT", 0, a), f("LT", a, 0))),),
    "SQRT": (lambda f, g, y, a: f("DIV", g, f("ADD", y, y)),),
    "EXP": (lambda f, g, y, a: f("MUL", g, y),),
    "EXPM1": (lambda f, g, y, a: f("MUL", g, f("ADD", y, 1)),),
    "LOG": (lambda f, g, y, a: f("DIV", g, a),),
    "LOG1P": (lambda f, g, y, a: f("DIV", g, f("ADD", a, 1)),),
    "TANH": (lambda f, g, y, a: f("TANH_BACK", g, y),),
    "SIGMOID": (lambda f, g, y, a: f("SIGMOID_BACK", g, y),),
    "RELU": (lambda f, g, y, a: f("RELU_BACK", g, y),),
    "ERF": (lambda f, g, y, a: f("MUL", g, _bell(f, a)),),
    "SIN": (lambda f, g, y, a: f("MUL", g, f("COS", a)),),
    "COS": (lambda f, g, y, a: f("MUL", f("MUL", g, -1), f("SIN", a)),),
    "ATAN2": (
        lambda f, g, y, a, b: f("MUL", _by_angle(f, g, a, b), b),
        lambda f, g, y, a, b: f("MUL", _by_angle(f, g, a, b), f("MUL", a, -1)),
    ),
    "POW": (_by_base, _by_exponent),
    "FMOD": (_same, lambda f, g, y, a, b: f("MUL", g, f("DIV", f("SUB", y, a), b))),
}


class Backward:
    """A row's gradient is another row, or 0 for none."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._gradients = np.zeros(builder.count, np.int64)
        self._totals = np.zeros(builder.count, np.int64)  # what the samples give a shared row
        self._scratch = np.zeros(builder.count, np.int64)
        self._outers: dict[tuple[Matrix, int, int], list[list[Array]]] = defaultdict(list)
        self._uses = Counter(self._key(i) for i in builder.code if i.op == "LINEAR")
        self._first_pooled: Place | None = None

    def run(self, loss: Array) -> None:
        builder = self._builder
        builder.forward = False
        self._give(loss.reshape(1), builder.rows(1).reshape(1), False)
        for instruction in builder.code[::-1]:
            if not any_flags(instruction.out, None) & LIVE:
                continue
            builder.place, count = instruction.place, len(builder.code)
            gradient = self._gradient_of(instruction)
            if gradient.any():
                name = "pointwise" if instruction.op in POINTWISE else instruction.op.lower()
                getattr(self, f"_{name}")(instruction, gradient)
            if any(any_flags(i.out, None) & POOLED for i in builder.code[count:]):
                self._first_pooled = self._first_pooled or instruction.place
        for key in list(self._outers):
            self._take_outer(key)

    def _gradient_of(self, instruction: Instruction) -> Array:
        numbers = instruction.out >> SHIFT
        if not instruction.out.flat[0] & OWN:
            flat = numbers.ravel()
            summed = flat[self._totals[flat] != 0]
            self._add(summed, self._totals[summed])
        return self._gradients[numbers]

    def _give(self, rows: Array, gradients: Array, by_sample: bool, is_new: bool = False) -> None:
        """`is_new`: a LINEAR has just made the `gradients`, and nothing else will read them."""
        rows, gradients = rows.ravel(), gradients.ravel()
        if not (wanted := rows & LIVE != 0).all():
            rows, gradients = rows[wanted], gradients[wanted]
        if by_sample and not (own := rows & OWN != 0).all():
            numbers = rows[~own] >> SHIFT
            first = numbers[self._totals[numbers] == 0]
            self._totals[first] = self._builder.new(first.shape, 0)
            terms = self._builder.factors(gradients[~own])
            self._builder.add("TOTAL", self._totals[numbers], terms, True)
            rows, gradients = rows[own], gradients[own]
        self._add(rows >> SHIFT, gradients, is_new)

    def _add(self, numbers: Array, gradients: Array, is_new: bool = False) -> None:
        if not len(numbers):
            return
        self._scratch[numbers] = order = np.arange(len(numbers))
        if not (self._scratch[numbers] == order).all():
            order = numbers.argsort(kind="stable")
            numbers, starts = np.unique(numbers[order], return_index=True)
            gradients = self._builder.fold("SUM", gradients[order], np.append(starts, len(order)))
        before = self._gradients[numbers]
        self._gradients[numbers] = gradients
        if (both := before != 0).any() and not (is_new and self._fused(gradients, before)):
            self._gradients[numbers[both]] = self._builder.each(
                "ADD", gradients[both], before[both]
            )

    def _fused(self, gradients: Array, before: Array) -> bool:
        """Whether the LINEAR that made `gradients` now adds them to those `before`."""
        last = self._builder.code[-1]
        if last.op != "LINEAR":  # a SUM has followed it, as for a convolution's windows
            return False
        if not (before.all() and np.array_equal(last.out.ravel(), gradients)):
            return False
        last.reads.append(before.reshape(last.out.shape))
        return True

    def _pointwise(self, instruction: Instruction, gradient: Array) -> None:
        values, flows = [gradient, instruction.out, *instruction.reads], gradient != 0
        rules = DERIVATIVES[instruction.op]
        for at, (rule, rows) in enumerate(zip(rules, instruction.reads, strict=True)):
            wanted = rows & flows  # LIVE is 1
            if rule and wanted.any():
                own = values if wanted.all() else [x[wanted != 0] for x in values]
                given = rule(self._builder.each, *own)
                self._give(own[2 + at], given, instruction.on_tiles)

    def _sum(self, instruction: Instruction, gradient: Array) -> None:
        spread = gradient.repeat(np.diff(instruction.table))
        self._give(instruction.reads[0][spread != 0], spread[spread != 0], instruction.on_tiles)

    def _dot(self, instruction: Instruction, gradient: Array) -> None:
        each, lengths = self._builder.each, np.diff(instruction.table)
        left, right = instruction.reads
        pairs = [(left, right), (right, left)]
        if np.array_equal(left, right):
            filled = self._filled(gradient)
            gradient, pairs = np.where(gradient, each("ADD", filled, filled), 0), pairs[:1]
        spread = gradient.repeat(lengths)
        for rows, other in pairs:
            if (wanted := (rows & LIVE != 0) & (spread != 0)).any():
                given = each("MUL", spread[wanted], other[wanted])
                self._give(rows[wanted], given, instruction.on_tiles)

    def _amax(self, instruction: Instruction, gradient: Array) -> None:
        """Shared equally among the largest."""
        each, rows = self._builder.each, instruction.reads[0].reshape(len(gradient), -1)
        wins = each("EQ", rows, instruction.out[:, None])
        share = each("DIV", self._filled(gradient), self._builder.fold("SUM", wins))
        self._give(rows, each("MUL", wins, share[:, None]), instruction.on_tiles)

    def _pick(self, instruction: Instruction, gradient: Array) -> None:
        builder, flows = self._builder, gradient != 0
        choices, index = (rows[flows] for rows in instruction.reads)
        taken = builder.each("EQ", index[:, None], builder.constant(np.arange(choices.shape[1])))
        given = builder.each("WHERE", taken, gradient[flows, None], 0)
        self._give(choices, given, instruction.on_tiles)

    def _product(self, instruction: Instruction, gradient: Array) -> None:
        (left, right), gradient = instruction.reads, self._filled(gradient)
        for rows, own, other in (left, gradient, right), (right, gradient.mT, left):
            if any_flags(rows, None) & LIVE:
                if own.shape[2] == 1:
                    given = self._builder.each("MUL", own, other)
                else:
                    given = self._builder.product(own, other.mT)
                self._give(rows, given, instruction.on_tiles)

    def _linear(self, instruction: Instruction, gradient: Array) -> None:
        groups, matrix, key = gradient.any(1), instruction.source, self._key(instruction)
        rows, *start = (read[groups] for read in instruction.reads)
        gradient = gradient[groups]
        if start:
            self._give(start[0][gradient != 0], gradient[gradient != 0], True)
        gradient = self._filled(gradient)
        if matrix.gradient:
            self._outers[key].append([gradient, rows])
            self._uses[key] -= 1
            if not self._uses[key] or sum(len(g) for g, _ in self._outers[key]) >= OUTER_GROUPS:
                self._take_outer(key)
        if len(wanted := np.flatnonzero(any_flags(rows, 0) & LIVE)):
            low, high = int(wanted[0]), int(wanted[-1]) + 1
            turned = Matrix(
                matrix.source, matrix.offset + low * matrix.step, matrix.step, matrix.stride
            )
            given = self._builder.linear(gradient, turned, high - low)
            self._give(rows[:, low:high], given, True, is_new=True)

    def _take_outer(self, key: tuple[Matrix, int, int]) -> None:
        reads = list(map(np.concatenate, zip(*self._outers.pop(key), strict=True)))
        self._builder.add("OUTER", NOTHING, reads, True, source=key[0])

    def _total(self, instruction: Instruction, gradient: Array) -> None:
        if any_flags(gradient) & POOLED:
            raise RefusalError(MIXES, self._first_pooled)
        self._give(instruction.reads[0][gradient != 0], gradient[gradient != 0], True)

    def _total_max(self, instruction: Instruction, gradient: Array) -> None:
        raise RefusalError(MIXES, instruction.place)

    def _fetch(self, instruction: Instruction, gradient: Array) -> None:
        stored = next(s for s in self._builder.stored if s.source == instruction.source)
        deposit = partial(self._builder.add, "DEPOSIT", NOTHING)
        deposit([gradient[gradient != 0]], False, table=stored.in_gradient[gradient != 0])

    def _filled(self, gradient: Array) -> Array:
        return np.where(gradient, gradient, self._builder.rows(0))

    @staticmethod
    def _key(instruction: Instruction) -> tuple[Matrix, int, int]:
        return instruction.source, instruction.out.shape[1], instruction.reads[0].shape[1]
