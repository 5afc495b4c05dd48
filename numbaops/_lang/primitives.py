"""The machine operations that formulas are built from. Each works on one lane or on a vector."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from .._compiler.host import IS_X86, LANES
from .._compiler.value import Value, call, unify
from .tracing import Number, formula


@formula
def select(condition: Number, a: Number, b: Number) -> Number:
    """`a` where `condition` holds, else `b`. At least one of the two must be a run-time value."""
    a, b = unify(a, b)
    if condition.is_vector:
        a, b = a.broadcast(), b.broadcast()
    return a.holding(a.builder.select(condition.llvm, a.llvm, b.llvm))


@formula
def identity(x: Number) -> Number:
    return x


@formula
def times(a: Number, b: Number) -> Number:
    """``a * b``, as a formula to pass to an elementwise map."""
    return a * b


@formula
def add(a: Number, b: Number) -> Number:
    """``a + b``, as a formula to pass to a reduction."""
    return a + b


@formula
def either(a: Number, b: Number) -> Number:
    """``a | b``, as a formula to pass to a reduction."""
    return a | b


@formula
def fma(a: Number, b: Number, c: Number) -> Number:
    """``a * b + c`` with one rounding. Plain arithmetic *may* fuse; this always does."""
    a, b, c = unify(a, b, c)
    return a.call("fma", b, c)


@formula
def rounded_product(a: Number, b: Number) -> Number:
    """``a * b``, never fused into a later sum: the high half of an exact product."""
    a, b = unify(a, b)
    if a.on_gpu:  # ptxas fuses any multiplication without an explicit rounding mode
        name = "__nv_fmul_rn" if a.is_single else "__nv_dmul_rn"
        return a.holding(call(a.builder, name, a.llvm.type, [a.llvm, b.llvm]))
    # Numba marks an operation without flags as fusible. This flag means nothing to a product.
    product = a.holding(a.builder.fmul(a.llvm, b.llvm, flags=("arcp",)))
    # Arm's code generator looks only at the sum's flags. Elsewhere a fence would just stop the vectoriser.
    return product if IS_X86 else product.call("arithmetic.fence")


@formula
def sqrt(x: Number) -> Number:
    """The correctly rounded square root."""
    return x.call("sqrt")


@formula
def copysign(magnitude: Number, sign: Number) -> Number:
    """`magnitude` with the sign bit of `sign`."""
    magnitude, sign = unify(magnitude, sign)
    return magnitude.call("copysign", sign)


@formula
def larger(a: Number, b: Number) -> Number:
    """``a if a > b else b``: one instruction, which gives `b` when either is NaN."""
    return select(a > b, a, b)


@formula
def smaller(a: Number, b: Number) -> Number:
    """``a if a < b else b``: one instruction, which gives `b` when either is NaN."""
    return select(a < b, a, b)


@formula
def maximum(a: Number, b: Number) -> Number:
    """The larger value, or NaN if either is NaN."""
    a, b = unify(a, b)
    return select(a != a, a, larger(a, b))


@formula
def minimum(a: Number, b: Number) -> Number:
    """The smaller value, or NaN if either is NaN."""
    a, b = unify(a, b)
    return select(a != a, a, smaller(a, b))


@formula
def update_argmax(
    best: Number, winner: Number, value: Number, candidate: Number, counts: Number
) -> tuple[Number, Number]:
    """Update a running maximum and its index where the mask `counts` is true.

    Of equal values the first wins. NaN is the largest.
    """
    wins = counts & (best == best) & ~(value <= best)
    return select(wins, value, best), select(wins, candidate, winner)


@formula
def is_finite(x: Number) -> Number:
    return abs(x) < float("inf")


@formula
def like(x: Number, model: Number) -> Number:
    """`x` in the dtype of `model`."""
    return x.astype(model.dtype) if isinstance(x, Value) else model.constant(x)


@formula
def wide(x: Number) -> Number:
    """`x` as float64."""
    return x.astype(types.float64)


def bits(x: Value) -> Value:
    """The bits of a float as a signed integer of the same width."""
    return x.view(types.int32 if x.is_single else types.int64)


def polynomial(x: Number, coefficients: Sequence[Number]) -> Number:
    """``c[0] + c[1] x + c[2] x² + ...`` by Horner's rule."""
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


@formula
def any_lane(condition: Number) -> Number:
    """Whether `condition` holds in at least one lane."""
    if not condition.is_vector:
        return condition
    packed = condition.builder.bitcast(condition.llvm, ir.IntType(LANES))
    return condition.holding(condition.builder.icmp_unsigned("!=", packed, packed.type(0)))


def when(condition: Value, then: Callable[[], Any], otherwise: Any) -> Any:
    """``then() if condition else otherwise``, as a run-time branch that is expected not to be taken.

    `condition` is a scalar. The two results are values, or tuples or named tuples of them.
    """
    builder, before = condition.builder, condition.builder.block
    with builder.if_then(condition.llvm, likely=False):
        taken, after = then(), builder.block

    def merge(usual: Value, unusual: Value) -> Value:
        merged = builder.phi(usual.llvm.type)
        merged.add_incoming(usual.llvm, before)
        merged.add_incoming(unusual.llvm, after)
        return usual.holding(merged)

    if isinstance(otherwise, Value):
        return merge(otherwise, taken)
    return getattr(type(otherwise), "_make", tuple)(map(merge, otherwise, taken))


def rarely(condition: Value, slow: Callable[[], Value], usual: Value) -> Value:
    """``select(condition, slow(), usual)``, where `slow` runs only if some lane needs it.

    It must be the last step of a formula that is a primitive of expressions: see `interleaving`.
    """
    if hasattr(condition.builder, "rare_cases"):
        condition.builder.rare_cases.append((condition, slow, usual))
        return usual
    return when(any_lane(condition), lambda: select(condition, slow(), usual), usual)
