"""Rounding to integers, and division with a remainder, which also takes integers."""

import math
from collections.abc import Callable

from ..._compiler.value import Value, unify
from ..primitives import copysign, fma, rarely, select
from ..tracing import Number, formula
from .common import by_width, real_formula


@real_formula
def floor(x: Number) -> Number:
    """Round down, to a float."""
    return x.call("floor")


@real_formula
def ceil(x: Number) -> Number:
    """Round up, to a float."""
    return x.call("ceil")


@real_formula
def rint(x: Number) -> Number:
    """Round to the nearest integer, ties to even, as a float."""
    return x.call("rint")


def _safe_divisor(b: Value) -> Number:
    """1 in place of the divisors that can trap."""
    return select((b == 0) | (b == -1) if b.is_signed else b == 0, 1, b)


def _from_fmod(a: Value, b: Value, finish: Callable[[Value], Number]) -> Number:
    """``finish(fmod(a, b))``. The remainder is exact."""
    if not a.is_float:
        divide = a.builder.srem if a.is_signed else a.builder.urem
        return finish(a.holding(divide(a.llvm, _safe_divisor(b).llvm)))

    def by_library() -> Number:
        return finish(a.call("fmod", b) if a.on_gpu else a.holding(a.builder.frem(a.llvm, b.llvm)))

    # While every integer is a float, the rounded quotient has the right integer part or one more.
    quotient = abs(a) / abs(b)
    is_easy = (quotient < by_width(a, 2.0**24, 2.0**53)) & (abs(b) < math.inf)
    rest = fma(-floor(quotient), abs(b), abs(a))
    return rarely(~is_easy, by_library, finish(copysign(select(rest < 0, rest + abs(b), rest), a)))


def _wraps(rest: Value, b: Value) -> Number:
    return (rest != 0) & ((rest < 0) ^ (b < 0))


@formula
def fmod(a: Number, b: Number) -> Number:
    """The remainder with the sign of `a`. For integers it is 0 where `b` is 0, as in NumPy."""
    a, b = unify(a, b)
    return _from_fmod(a, b, lambda rest: rest)


@formula
def remainder(a: Number, b: Number) -> Number:
    """The remainder with the sign of `b`."""
    a, b = unify(a, b)

    def wrapped(rest: Value) -> Number:
        rest = select(_wraps(rest, b), rest + b, rest)
        return copysign(rest, b) if a.is_float else rest

    return _from_fmod(a, b, wrapped)


@formula
def floor_divide(a: Number, b: Number) -> Number:
    """``(a - remainder(a, b)) / b``, which is an integer."""
    a, b = unify(a, b)

    def of_floats(rest: Value) -> Number:
        quotient = (a - rest) / b
        quotient = select(_wraps(rest, b), quotient - 1, quotient)
        whole = floor(quotient)  # two roundings may have left it beside an integer
        return select(b == 0, a / b, copysign(select(quotient - whole > 0.5, whole + 1, whole), a / b))

    def of_integers(rest: Value) -> Number:
        divide = a.builder.sdiv if a.is_signed else a.builder.udiv
        quotient = a.holding(divide(a.llvm, _safe_divisor(b).llvm))
        quotient = select(b == -1, -quotient, quotient) if a.is_signed else quotient
        return select(b == 0, 0, select(_wraps(rest, b), quotient - 1, quotient))

    return _from_fmod(a, b, of_floats if a.is_float else of_integers)
