"""Rules for arithmetic, comparisons and activations. Booleans and integers are floats here."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch

from ALGORITHM.engine.operations.context import RULES, Context, detached, lacking, rule
from ALGORITHM.engine.rows import CLAMP_PASSES_AT_BOUNDS, LIVE
from UTIL.spaces import Array

EXACT = 2**24  # floats hold the integers up to here
DIRECT = (
    *("abs", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "relu", "floor"),
    *("sin", "cos", "atan2", "mul", "lt", "le"),
)


def truth(c: Context, x: Any) -> Array:
    return x if c.dtype_of(x) is torch.bool else c.each("NE", x, 0)


def _exact(c: Context, x: Any) -> Any:
    """For operations that need every digit: check that an integer still fits a float."""
    if c.dtype_of(x) in (torch.int64, torch.int32) and c.known(x) is None:
        c.check(c.each("LT", c.each("ABS", x), EXACT))
    return x


@rule("ceil")
def ceiling(c: Context, x: Array) -> Array:
    return c.each("SUB", 0, c.each("FLOOR", c.each("SUB", 0, x)))


def as_result_type(c: Context, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return convert(c, value)
    return bool(value) if c.dtype is torch.bool else value


@rule("_to_copy")
def convert(c: Context, x: Array, **_: Any) -> Array:
    before = c.dtype_of(x) or torch.float32
    if c.dtype is torch.bool:
        return truth(c, x)
    if c.dtype.is_floating_point:
        return x
    if c.dtype.itemsize < 4 and before not in (c.dtype, torch.bool):
        limits = torch.iinfo(c.dtype)
        c.check(c.each("MUL", c.each("LE", limits.min, x), c.each("LE", x, limits.max)))
    return truncate(c, x) if before.is_floating_point else x


@rule("trunc")
def truncate(c: Context, x: Array) -> Array:
    whole = c.each("FLOOR", c.each("ABS", x))
    return c.each("WHERE", c.each("LT", x, 0), c.each("SUB", 0, whole), whole)


@rule("round")
def to_nearest(c: Context, x: Array, decimals: int = 0) -> Array:
    return c.each("DIV", c.each("ROUND", c.each("MUL", x, 10**decimals)), 10**decimals)


@rule("add")
def add(c: Context, a: Any, b: Any, alpha: Any = 1) -> Array:
    if c.dtype is torch.bool:
        return c.each("MAX", a, b)
    return c.each("ADD", a, b) if _is_one(alpha) else c.each("MUL_ADD", b, alpha, a)


@rule("sub")
def subtract(c: Context, a: Any, b: Any, alpha: Any = 1) -> Array:
    return c.each("SUB", a, scaled(c, b, alpha))


def scaled(c: Context, x: Any, factor: Any) -> Any:
    return x if _is_one(factor) else c.each("MUL", x, factor)


def _is_one(factor: Any) -> bool:
    return isinstance(factor, int) and factor == 1


@rule("div")
def divide(c: Context, a: Any, b: Any, rounding_mode: str | None = None) -> Array:
    if rounding_mode is None:
        return c.each("DIV", a, b)
    if rounding_mode == "trunc":
        return truncate(c, c.each("DIV", _exact(c, a), b))
    return c.each("ROUND", c.each("DIV", c.each("SUB", a, remainder(c, a, b)), b))


@rule("remainder")
def remainder(c: Context, a: Any, b: Any) -> Array:
    left = c.each("FMOD", _exact(c, a), _exact(c, b))
    unlike = c.each(
        "MUL", c.each("NE", left, 0), c.each("NE", c.each("LT", left, 0), c.each("LT", b, 0))
    )
    return c.each("WHERE", unlike, c.each("ADD", left, b), left)


@rule("addcmul")
def add_product(c: Context, x: Array, a: Array, b: Array, value: Any = 1) -> Array:
    return c.each("MUL_ADD", scaled(c, a, value), b, x)


@rule("addcdiv")
def add_quotient(c: Context, x: Array, a: Array, b: Array, value: Any = 1) -> Array:
    return c.each("ADD", x, c.each("DIV", scaled(c, a, value), b))


@rule("lerp")
def blend(c: Context, start: Array, end: Array, weight: Any) -> Array:
    """From the nearer end, so that weights of 0 and 1 are exact."""
    near_start = c.each("LT", c.each("ABS", weight), 0.5)
    share = c.each("WHERE", near_start, weight, c.each("SUB", weight, 1))
    return c.each(
        "MUL_ADD", share, c.each("SUB", end, start), c.each("WHERE", near_start, start, end)
    )


@rule("pow")
def power(c: Context, base: Any, exponent: Any) -> Array:
    if c.dtype_of(exponent) is None:
        exponent = c.plain(exponent)
        if exponent in (1, 2, 3):
            return base if exponent == 1 else c.each("MUL", power(c, base, exponent - 1), base)
        if exponent == 0.5:
            return c.each("SQRT", base)
        if exponent in (-0.5, -1, -2):
            return c.each("DIV", 1, power(c, base, -exponent))
    if not c.dtype.is_floating_point:
        return truncate(c, c.each("POW", base, exponent))
    return c.each("POW", base, exponent)


@rule("sign", "sgn")
def sign(c: Context, x: Array) -> Array:
    return c.each("SUB", c.each("LT", 0, x), c.each("LT", x, 0))


@rule("clamp")
def clamp(c: Context, x: Array, low: Any = None, high: Any = None) -> Array:
    if not CLAMP_PASSES_AT_BOUNDS and (c.dtype_of(low) or c.dtype_of(high)):
        return _between_tensors(c, x, low, high)
    if not any(bound is None or np.any(c.rows(bound) & LIVE) for bound in (low, high)):
        return c.each("CLAMP", x, low, high)
    x = x if low is None else c.each("AT_LEAST", x, low)
    return x if high is None else c.each("AT_MOST", x, high)


def _between_tensors(c: Context, x: Array, low: Array | None, high: Array | None) -> Array:
    """A tie shares its gradient, unless the two bounds are equal."""
    shared = x if low is None else c.each("MAX", x, low)
    shared = shared if high is None else c.each("MIN", shared, high)
    if low is None or high is None:
        return shared
    whole = c.each("WHERE", c.each("LT", high, x), high, x)
    whole = c.each("WHERE", c.each("LT", x, low), low, whole)
    return c.each("WHERE", c.each("EQ", low, high), whole, shared)


@rule("hardtanh")
def hardtanh(c: Context, x: Array, low: Any = -1, high: Any = 1) -> Array:
    """It has no gradient at the bounds."""
    x = c.each("WHERE", c.each("LE", x, low), low, x)
    return c.each("WHERE", c.each("LE", high, x), high, x)


@rule("hardsigmoid")
def hardsigmoid(c: Context, x: Array) -> Array:
    return c.each("DIV", hardtanh(c, c.each("ADD", x, 3), 0, 6), 6)


@rule("nan_to_num")
def make_finite(c: Context, x: Array, nan: Any = None, high: Any = None, low: Any = None) -> Array:
    most = float(np.finfo(np.float32).max)
    y = c.each("WHERE", c.each("NE", x, x), 0 if nan is None else nan, x)
    y = c.each("WHERE", c.each("EQ", x, math.inf), most if high is None else high, y)
    return c.each("WHERE", c.each("EQ", x, -math.inf), -most if low is None else low, y)


def _on_booleans(name: str, c: Context, *operands: Any) -> Array:
    if c.dtype is not torch.bool:
        raise lacking(f"bitwise_{name} on integers")
    return RULES[f"logical_{name}"](c, *operands)


RULES.update({f"bitwise_{n}": partial(_on_booleans, n) for n in ("not", "and", "or", "xor")})


@rule("leaky_relu")
def leaky_relu(c: Context, x: Array, slope: Any = 0.01) -> Array:
    return c.each("WHERE", c.each("LT", 0, x), x, c.each("MUL", x, slope))


@rule("elu")
def elu(c: Context, x: Array, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Array:
    above = c.each("LT", 0, x)
    below = c.each("EXPM1", scaled(c, c.each("WHERE", above, 0, x), input_scale))
    return scaled(c, c.each("WHERE", above, x, scaled(c, below, alpha)), scale)


@rule("softplus")
def softplus(c: Context, x: Array, beta: Any = 1, threshold: Any = 20) -> Array:
    sharp = scaled(c, x, beta)
    straight = c.each("LT", threshold, sharp)
    soft = c.each("LOG1P", c.each("EXP", c.each("WHERE", straight, 0, sharp)))
    return c.each("WHERE", straight, x, soft if _is_one(beta) else c.each("DIV", soft, beta))


@rule("log_sigmoid_forward")
def log_sigmoid(c: Context, x: Array) -> Array:
    return c.each("MUL", softplus(c, c.each("MUL", x, -1)), -1)


@rule("logaddexp")
def log_add_exp(c: Context, a: Array, b: Array) -> Array:
    top = detached(c.each("MAX", a, b))
    top = c.each("WHERE", c.each("EQ", c.each("ABS", top), math.inf), 0, top)
    parts = (c.each("EXP", c.each("SUB", x, top)) for x in (a, b))
    return c.each("ADD", c.each("LOG", c.each("ADD", *parts)), top)


@rule("gelu")
def gelu(c: Context, x: Array, approximate: str = "none") -> Array:
    if approximate != "tanh":
        return c.each("GELU", x)
    root = math.sqrt(2 / math.pi)
    slope = c.each("MUL_ADD", c.each("MUL", x, x), 0.044715 * root, root)
    bend = c.each("TANH", c.each("MUL", x, slope))
    return c.each("MUL", x, c.each("MUL_ADD", bend, 0.5, 0.5))


@rule("glu")
def gated(c: Context, x: Array, dim: int = -1) -> Array:
    c.within_sample(x, dim)
    value, gate = np.split(x, 2, dim)
    return c.each("MUL", value, c.each("SIGMOID", gate))


@rule("atanh")
def atanh(c: Context, x: Array) -> Array:
    gap = c.each("SUB", c.each("LOG1P", x), c.each("LOG1P", c.each("MUL", x, -1)))
    return c.each("MUL", gap, 0.5)


RULES.update({name: partial(lambda op, c, *x: c.each(op, *x), name.upper()) for name in DIRECT})
RULES.update(
    maximum=lambda c, a, b: c.each("MAX", a, b),
    minimum=lambda c, a, b: c.each("MIN", a, b),
    gt=lambda c, a, b: c.each("LT", b, a),
    ge=lambda c, a, b: c.each("LE", b, a),
    eq=lambda c, a, b: c.each("EQ", _exact(c, a), _exact(c, b)),
    ne=lambda c, a, b: c.each("NE", _exact(c, a), _exact(c, b)),
    neg=lambda c, x: c.each("MUL", x, -1),
    reciprocal=lambda c, x: c.each("DIV", 1, x),
    rsqrt=lambda c, x: c.each("DIV", 1, c.each("SQRT", x)),
    log2=lambda c, x: c.each("MUL", c.each("LOG", x), 1 / math.log(2)),
    log10=lambda c, x: c.each("MUL", c.each("LOG", x), 1 / math.log(10)),
    exp2=lambda c, x: c.each("POW", 2, x),
    atan=lambda c, x: c.each("ATAN2", x, 1),
    isnan=lambda c, x: c.each("NE", x, x),
    isinf=lambda c, x: c.each("EQ", c.each("ABS", x), math.inf),
    isneginf=lambda c, x: c.each("EQ", x, -math.inf),
    isposinf=lambda c, x: c.each("EQ", x, math.inf),
    where=lambda c, flag, a, b: c.each("WHERE", flag, a, b),
    masked_fill=lambda c, x, flag, value: c.each("WHERE", flag, as_result_type(c, value), x),
    logical_not=lambda c, x: c.each("EQ", x, 0),
    logical_and=lambda c, a, b: c.each("MUL", truth(c, a), truth(c, b)),
    logical_or=lambda c, a, b: c.each("MAX", truth(c, a), truth(c, b)),
    logical_xor=lambda c, a, b: c.each("NE", truth(c, a), truth(c, b)),
    clamp_min=lambda c, x, low: clamp(c, x, low),
    clamp_max=lambda c, x, high: clamp(c, x, None, high),
    silu=lambda c, x: c.each("MUL", x, c.each("SIGMOID", x)),
    hardswish=lambda c, x: c.each("MUL", x, hardsigmoid(c, x)),
    celu=lambda c, x, alpha=1: elu(c, x, alpha, 1, c.each("DIV", 1, alpha)),
    mish=lambda c, x: c.each("MUL", x, c.each("TANH", softplus(c, x))),
    fmod=lambda c, a, b: c.each("FMOD", _exact(c, a), _exact(c, b)),
    floor_divide=lambda c, a, b: divide(c, a, b, rounding_mode="floor"),
    rsub=lambda c, a, b, alpha=1: subtract(c, b, a, alpha),
    fill=lambda c, x, value: np.broadcast_to(c.rows(as_result_type(c, value)), x.shape),
    zero=lambda c, x: np.broadcast_to(c.rows(0), x.shape),
    copy=lambda c, x, source, non_blocking=False: convert(c, source),
)
