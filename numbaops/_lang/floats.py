"""`ldexp`, `frexp` and their kin, by AVX-512's instructions or else by integer arithmetic on the bits."""

import math
from typing import Any

from llvmlite import ir

from .._compiler.host import LANES, has_feature
from .._compiler.value import I32, Value, call, unify
from .primitives import bits, select
from .tracing import Number, formula

_CURRENT_ROUNDING = 4
_AROUND_ONE_OR_NAN = 0b1111  # getmant: into [3/4, 3/2), and NaN for a negative number


def _layout(x: Value) -> tuple[int, int]:
    """The number of fraction bits, and the exponent's bias."""
    return (23, 127) if x.is_single else (52, 1023)


def rounder(x: Value) -> float:
    """A constant that, added to a small number, rounds it to an integer held in the sum's low bits."""
    return 1.5 * 2.0 ** _layout(x)[0]


def has_avx512(x: Value) -> bool:
    """Whether `x` is a vector in AVX-512's registers. `ldexp` then takes any `n`."""
    return x.is_vector and not x.on_gpu and has_feature("avx512f")


def _avx512(name: str, operands: list[Value], *immediates: int) -> Value:
    """Apply an unmasked AVX-512 instruction to each register of the operands."""
    x = operands[0]
    builder, lanes = x.builder, 512 // x.dtype.bitwidth
    register = ir.VectorType(x.llvm.type.element, lanes)
    symbol = f"llvm.x86.avx512.mask.{name}.{'ps' if x.is_single else 'pd'}.512"
    options = [*map(I32, immediates), register(ir.Undefined), ir.IntType(lanes)(-1), I32(_CURRENT_ROUNDING)]

    def take(low: Any, high: Any, start: int, count: int) -> Any:
        return builder.shuffle_vector(low, high, ir.VectorType(I32, count)(list(range(start, start + count))))

    parts = [
        call(builder, symbol, register, [take(v.llvm, v.llvm, start, lanes) for v in operands] + options)
        for start in range(0, LANES, lanes)
    ]
    return x.holding(take(parts[0], parts[-1], 0, LANES))


@formula
def power_of_two(n: Number) -> Number:
    """``2**n`` for a float `n` that holds an integer. The result must be a normal number."""
    return ldexp(1.0, n) if has_avx512(n) else _lifted_power(n, 0)


def _lifted_power(n: Value, lift: int) -> Number:
    fraction, bias = _layout(n)
    return (bits(n + (rounder(n) + bias + lift)) << fraction).view(n.dtype)


@formula
def ldexp(x: Number, n: Number) -> Number:
    """``x * 2**n``, also where the result is subnormal or overflows to infinity.

    `n` is a float that holds an integer, of at most 250 in magnitude (2040 in float64).
    """
    x, n = unify(x, n)
    if has_avx512(x):
        return _avx512("scalef", [x, n])
    fraction, bias = _layout(x)
    both = bits(n + (rounder(n) + 2 * bias))  # two factors, as one would leave the normal range
    half = both >> 1
    return x * (half << fraction).view(x.dtype) * ((both - half) << fraction).view(x.dtype)


@formula
def scale_down(x: Number, n: Number) -> Number:
    """``x * 2**n``, in half the instructions of `ldexp`.

    It needs ``-190 <= n <= 60`` (from -1150 in float64), and a result below 2⁶⁰.
    """
    if has_avx512(x):
        return ldexp(x, n)
    lift = 64 if x.is_single else 128  # into the normal range
    return x * _lifted_power(n, lift) * 2.0**-lift


@formula
def frexp(x: Number) -> tuple[Number, Number]:
    """Floats ``(m, e)`` with ``x = m * 2**e`` and `m` in [3/4, 3/2), a range around 1 that suits `log`.

    `e` is -inf for zero, inf for infinity, and NaN for a negative or NaN `x`.
    """
    if has_avx512(x):
        mantissa = _avx512("getmant", [x], _AROUND_ONE_OR_NAN)
        return mantissa, _avx512("getexp", [x]) - _avx512("getexp", [mantissa])
    fraction, bias = _layout(x)
    subnormal = x < 2.0 ** (1 - bias)
    pattern = bits(select(subnormal, x * 2.0**fraction, x))
    shift = (pattern - bits(x.constant(0.75))) >> fraction
    mantissa = (pattern - (shift << fraction)).view(x.dtype)
    # Through the rounder, since AVX2 cannot convert 64-bit integers.
    exponent = (shift + bits(x.constant(rounder(x)))).view(x.dtype)
    exponent -= select(subnormal, x.constant(rounder(x) + fraction), rounder(x))
    special = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return mantissa, select((x > 0) & (x < math.inf), exponent, special)


@formula
def flip_sign(x: Number, flips: Number) -> Number:
    """`x`, negated where the lowest bit of the integer `flips` is set."""
    return (bits(x) ^ (flips << (x.dtype.bitwidth - 1))).view(x.dtype)
