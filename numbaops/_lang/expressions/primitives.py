"""The primitives that only NumPy's functions need. Most call the C library, a lane at a time."""

from ..._compiler.value import Value, unify
from ..primitives import copysign, floor, select
from ..tracing import Number, formula


@formula
def arctan(x: Number) -> Number:
    return x.call("atan")


@formula
def arcsin(x: Number) -> Number:
    return x.call("asin")


@formula
def arccos(x: Number) -> Number:
    return x.call("acos")


@formula
def arctan2(y: Number, x: Number) -> Number:
    y, x = unify(y, x)
    return y.call("atan2", x)


@formula
def fmod(a: Number, b: Number) -> Number:
    """The remainder with the sign of `a`. For integers it is 0 where `b` is 0, as in NumPy."""
    a, b = unify(a, b)
    if a.is_float:
        return a.call("fmod", b) if a.on_gpu else a.holding(a.builder.frem(a.llvm, b.llvm))
    divide = a.builder.srem if a.is_signed else a.builder.urem
    return a.holding(divide(a.llvm, _safe_divisor(b).llvm))


def _safe_divisor(b: Value) -> Number:
    """1 in place of the divisors that can trap."""
    return select((b == 0) | (b == -1) if b.is_signed else b == 0, 1, b)


def _wraps(rest: Value, b: Value) -> Number:
    return (rest != 0) & ((rest < 0) ^ (b < 0))


@formula
def remainder(a: Number, b: Number) -> Number:
    """The remainder with the sign of `b`."""
    a, b = unify(a, b)
    rest = fmod(a, b)
    rest = select(_wraps(rest, b), rest + b, rest)
    return copysign(rest, b) if a.is_float else rest


@formula
def floor_divide(a: Number, b: Number) -> Number:
    """``(a - remainder(a, b)) / b``, which is an integer."""
    a, b = unify(a, b)
    rest = fmod(a, b)
    if a.is_float:
        quotient = floor((a - rest) / b + 0.5)
        return select(b == 0, a / b, select(_wraps(rest, b), quotient - 1, quotient))
    divide = a.builder.sdiv if a.is_signed else a.builder.udiv
    quotient = a.holding(divide(a.llvm, _safe_divisor(b).llvm))
    quotient = select(b == -1, -quotient, quotient) if a.is_signed else quotient
    return select(b == 0, 0, select(_wraps(rest, b), quotient - 1, quotient))
