"""Converting arrays and staging ``out=`` in compiled code. Each function's body depends on the types."""

from typing import Any

import numpy as np
from numba import types

from .._compiler.errors import fail
from .._compiler.extend import Resolved, primitive
from .._compiler.inline import compiled_as, inline
from .._compiler.signatures import Array
from .._compiler.system import address_of
from .._runtime.arrays import empty


@primitive
def _retyped(array: Any) -> Resolved:
    """`array` without its read-only mark, which would only multiply the specialisations."""

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        context.nrt.incref(builder, array, values[0])
        return values[0]

    return types.Array(array.dtype, array.ndim, "C" if array.is_c_contig else "A"), emit


def clean(x: Any, dtype: Any) -> Any:
    """`x` as a C-contiguous array of `dtype`."""


def clean_strided(x: Any, dtype: Any) -> Array:
    """`x` as an array of `dtype`."""


def _cleaner(x: Any, dtype: Any, contiguous: bool) -> Any:
    if x == types.none:
        return lambda x, dtype: None
    if not isinstance(x, types.Array):
        return lambda x, dtype: np.array(x, dtype)
    if x.dtype == dtype.dtype and x.aligned and (x.is_c_contig or not contiguous):
        return lambda x, dtype: _retyped(x)

    def copied(x: Array, dtype: Any) -> Array:
        fresh = empty(x.shape, x, dtype)
        _assign(fresh, x)
        return fresh

    return copied


compiled_as(clean)(lambda x, dtype: _cleaner(x, dtype, contiguous=True))
compiled_as(clean_strided)(lambda x, dtype: _cleaner(x, dtype, contiguous=False))


@inline
def _assign(target: Array, source: Array) -> None:
    for index in np.ndindex(source.shape):
        target[index] = source[index]


@inline
def extent_of(x: Array) -> tuple[int, int]:
    """The lowest address in `x`, and the one after its highest."""
    low = high = address_of(x)
    for length, stride in zip(x.shape + (1,), x.strides + (0,)):
        low += min(0, (length - 1) * stride)
        high += max(0, (length - 1) * stride)
    return low, high + x.itemsize


@inline
def _meet(a: tuple[int, int], b: tuple[int, int]) -> bool:
    return a[0] < b[1] and b[0] < a[1]


def overlaps(a: Array, others: Any) -> Any:
    """Whether `a` may share memory with `others`: an array, None, or a tuple of these."""


@compiled_as(overlaps)
def _compiled_overlap(a: Any, others: Any) -> Any:
    if isinstance(others, types.Array):
        return lambda a, others: _meet(extent_of(a), extent_of(others))
    if isinstance(others, types.BaseTuple) and len(others):
        return lambda a, others: overlaps(a, others[0]) or overlaps(a, others[1:])
    return lambda a, others: False


def apart(x: Any, target: Array) -> Any:
    """The input `x`, copied if it overlaps `target`."""


@compiled_as(apart)
def _apart(x: Any, target: Any) -> Any:
    if not isinstance(x, types.Array):
        return lambda x, target: x
    return lambda x, target: x.copy() if overlaps(target, x) else x


@inline
def _is_dense(x: Array) -> bool:
    """Whether the elements of `x` fill the memory between its lowest and its highest."""
    low, high = extent_of(x)
    return high - low == x.size * x.itemsize


@inline
def check_disjoint(a: Array, b: Array) -> None:
    """Reject two arrays that a call writes to, if they certainly have an element in common.

    Views with gaps may interleave without one, so of those only the first elements are compared.
    """
    same_start = address_of(a) == address_of(b)
    if a.size > 0 and b.size > 0 and overlaps(a, b) and (same_start or (_is_dense(a) and _is_dense(b))):
        fail(ValueError, "two of the arrays that it writes to overlap")


@inline
def _stand_in(out: Array) -> Array:
    """A new array to compute a strided `out` in."""
    for length, stride in zip(out.shape + (1,), out.strides + (0,)):
        if stride == 0 and length > 1 and out.size > 0:
            fail(ValueError, "out is a broadcast view, with strides {}, and cannot be written", out.strides)
    return empty(out.shape, out)


def stage(out: Any, inputs: Any) -> Any:
    """`out`, with a new array for each of its arrays that is strided or overlaps `inputs`."""


@compiled_as(stage)
def _stage(out: Any, inputs: Any) -> Any:
    if isinstance(out, types.BaseTuple) and len(out):
        return lambda out, inputs: (stage(out[0], inputs),) + stage(out[1:], inputs)
    if not isinstance(out, types.Array):
        return lambda out, inputs: out
    if not out.mutable:
        fail(ValueError, "out is read-only")
    if not out.is_c_contig:
        return lambda out, inputs: _stand_in(out)
    return lambda out, inputs: empty(out.shape, out) if overlaps(out, inputs) else out


def deliver(results: Any, out: Any) -> Any:
    """`results`, copied into `out` where that is given, with scalars for 0-d arrays."""


@compiled_as(deliver)
def _deliver(results: Any, out: Any) -> Any:
    if isinstance(results, types.BaseTuple) and len(results):
        if out == types.none:
            return lambda results, out: (deliver(results[0], None),) + deliver(results[1:], None)
        return lambda results, out: (deliver(results[0], out[0]),) + deliver(results[1:], out[1:])
    if not isinstance(results, types.Array):
        return lambda results, out: results
    if out == types.none:
        return (lambda results, out: results) if results.ndim else (lambda results, out: results[()])

    def copied(results: Array, out: Array) -> Array:
        if address_of(results) != address_of(out):
            _assign(out, results)
        return out

    return copied
