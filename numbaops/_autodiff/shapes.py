"""The shape functions: NumPy's, for every kind of array. Each is linear, so its backward is its transpose."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._compiler.nested import map_leaves
from .._dispatch.transfer import to_numpy
from .._runtime.arrays import Shape
from .libraries import NUMPY, Library, library_of
from .tape import Traced, full, innermost, ops, plain

Key = tuple[Any, ...]


def _array(x: Any) -> Any:
    return x if isinstance(x, Traced) or library_of(x) is not NUMPY else np.asanyarray(x)


def _step(x: Traced, y: Any, transposed: Callable[[Any], Any]) -> Any:
    return x.tape.record(y, [x.slot], lambda grad: [transposed(grad)])


def _along(axis: int, item: Any) -> Key:
    return (slice(None),) * axis + (item,)


def _lengths(shape: Any) -> tuple[Any, ...]:
    return tuple(shape) if isinstance(shape, Sequence) or np.ndim(shape) else (shape,)


def reshape(x: Any, shape: int | Sequence[int], order: str = "C") -> Any:
    """`x` with another shape, in which one length may be -1.

    Examples
    --------
    >>> reshape(np.arange(4), (2, -1)).shape
    (2, 2)
    """
    if order not in ("C", "F"):
        raise ValueError(f"reshape: order must be 'C' or 'F', not {order!r}")
    lengths = _lengths(shape)
    if order == "F":
        return transpose(reshape(transpose(x), lengths[::-1]))
    if not isinstance(x, Traced):
        return library_of(x).reshape(x, lengths)
    before = x.value.shape
    return _step(x, reshape(x.value, lengths), lambda grad: reshape(grad, before))


def transpose(x: Any, axes: Sequence[int] | None = None) -> Any:
    """`x` with its axes permuted, by default reversed.

    Examples
    --------
    >>> transpose(np.zeros((2, 3, 4)), (0, 2, 1)).shape
    (2, 4, 3)
    """
    x = _array(x)
    order = tuple(range(x.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, x.ndim, "axes")
    if not isinstance(x, Traced):
        return library_of(x).transpose(x, order)
    return _step(x, transpose(x.value, order), lambda grad: transpose(grad, np.argsort(order).tolist()))


def flip(x: Any, axis: int | Sequence[int] | None = None) -> Any:
    """`x` reversed along `axis`, by default along all.

    Examples
    --------
    >>> flip(np.arange(3))
    array([2, 1, 0])
    """
    x = _array(x)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if not isinstance(x, Traced):
        return library_of(x).flip(x, axes)
    return _step(x, flip(x.value, axes), lambda grad: flip(grad, axes))


def broadcast_to(x: Any, shape: int | Sequence[int]) -> Any:
    """`x` repeated to fill `shape`. Its backward is `sum_to`.

    Examples
    --------
    >>> broadcast_to(np.ones(1), 3)
    array([1., 1., 1.])
    """
    lengths = _lengths(shape)
    if not isinstance(x, Traced):
        return library_of(x).broadcast_to(x, lengths)
    before = x.value.shape
    return _step(x, broadcast_to(x.value, lengths), lambda grad: ops.sum_to(grad, before))


def _common_library(arrays: Sequence[Any]) -> Library:
    return next((library for library in map(library_of, arrays) if library is not NUMPY), NUMPY)


def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    """`arrays` joined along `axis`, or flattened and joined if it is None.

    Examples
    --------
    >>> concatenate([np.zeros(1), np.ones(2)])
    array([0., 1., 1.])
    """
    arrays = [reshape(x, -1) if axis is None else _array(x) for x in arrays]
    if not arrays:
        raise ValueError("concatenate: arrays is empty")
    along = normalize_axis_index(axis or 0, arrays[0].ndim, "concatenate")
    shapes = [tuple(x.shape) for x in arrays]
    others = [(len(shape), shape[:along], shape[along + 1 :]) for shape in shapes]
    if any(other != others[0] for other in others):
        raise ValueError(f"concatenate: arrays have shapes {shapes}, which may differ only on axis {along}")
    if (tape := innermost(arrays)) is None:
        return _common_library(arrays).concatenate(arrays, along)
    cuts = list(itertools.accumulate(shape[along] for shape in shapes[:-1]))
    joined = concatenate([tape.unwrap(x) for x in arrays], along)
    return tape.record(joined, [tape.slot_of(x) for x in arrays], lambda grad: split(grad, cuts, along))


def stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    """`arrays`, all of one shape, joined along a new `axis`.

    Examples
    --------
    >>> stack([np.zeros(3), np.ones(3)], axis=1).shape
    (3, 2)
    """
    arrays = [_array(x) for x in arrays]
    if not arrays or any(x.shape != arrays[0].shape for x in arrays):
        raise ValueError(f"stack: arrays must have one shape, not {[tuple(x.shape) for x in arrays]}")
    shape = tuple(arrays[0].shape)
    axis = normalize_axis_index(axis, len(shape) + 1, "stack")
    return concatenate([reshape(x, (*shape[:axis], 1, *shape[axis:])) for x in arrays], axis)


def split(x: Any, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Any]:
    """`x` cut along `axis`, into so many equal parts or at these positions.

    Examples
    --------
    >>> split(np.arange(3), [1])
    [array([0]), array([1, 2])]
    """
    x = _array(x)
    axis = normalize_axis_index(axis, x.ndim, "split")
    length = x.shape[axis]
    if isinstance(indices_or_sections, Sequence) or np.ndim(indices_or_sections):
        cuts = [slice(cut).indices(length)[1] for cut in np.asarray(indices_or_sections).tolist()]
    elif (count := operator.index(indices_or_sections)) < 1 or length % count:
        raise ValueError(f"split: an axis of length {length} does not divide into {count} equal parts")
    else:
        cuts = [i * length // count for i in range(1, count)]
    if not isinstance(x, Traced) or cuts != sorted(cuts):  # parts that overlap do not join up again
        return [index(x, _along(axis, slice(*ends))) for ends in itertools.pairwise([0, *cuts, length])]
    parts = tuple(split(x.value, cuts, axis))
    shapes = [part.shape for part in parts]

    def joined(grads: tuple[Any, ...]) -> Any:
        like = next(grad for grad in grads if grad is not None)
        return concatenate([full(s, 0, like) if g is None else g for g, s in zip(grads, shapes)], axis)

    return list(_step(x, parts, joined))


def pad(x: Any, pad_width: Any, mode: str = "constant", **kwargs: Any) -> Any:
    """`x` with ``(before, after)`` more elements along each axis.

    `mode` is ``"constant"`` (with ``constant_values``), ``"edge"``, ``"reflect"``, ``"symmetric"``
    or ``"wrap"``. A NumPy array that is not traced may use any of `numpy.pad`'s.

    Examples
    --------
    >>> pad(np.array([1.0, 2.0]), (1, 2), mode="edge")
    array([1., 1., 2., 2., 2.])
    """
    x = _array(x)
    if isinstance(x, np.ndarray) and not innermost(kwargs.values()):
        return np.pad(x, pad_width, mode, **kwargs)  # type: ignore[call-overload]
    widths = np.broadcast_to(pad_width, (x.ndim, 2))
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ValueError(f"pad: pad_width must hold integers that are not negative, not {pad_width!r}")
    if mode == "constant" and kwargs.keys() <= {"constant_values"}:
        values = np.broadcast_to(np.asarray(kwargs.get("constant_values", 0)), widths.shape)
        return _pad_constant(x, widths.tolist(), values.tolist())
    if mode not in ("edge", "reflect", "symmetric", "wrap") or kwargs:
        raise ValueError(f"pad: mode {mode!r} with options {list(kwargs)} works only on plain NumPy arrays")
    for axis, width in enumerate(widths):
        if width.any():
            x = index(x, _along(axis, np.pad(np.arange(x.shape[axis]), width, mode)))  # type: ignore[call-overload]
    return x


def _pad_constant(x: Any, widths: list[list[int]], values: list[list[float]]) -> Any:
    if isinstance(x, Traced):
        inside = tuple(slice(before, before + length) for (before, _), length in zip(widths, x.value.shape))
        return _step(x, pad(x.value, widths, constant_values=values), lambda grad: index(grad, inside))
    for axis, sides in enumerate(zip(widths, values)):
        if any(sides[0]):
            before, after = (full((*x.shape[:axis], n, *x.shape[axis + 1 :]), v, x) for n, v in zip(*sides))
            x = concatenate([before, x, after], axis)
    return x


def stop_gradient(x: Any) -> Any:
    """The values of `x`, an array or nested lists, tuples and dicts of them, as constants.

    Examples
    --------
    >>> numbaops.grad(stop_gradient)(3.0)
    np.float64(0.0)
    """
    return map_leaves(lambda leaf: library_of(plain(leaf)).detach(plain(leaf)), x)


def index(x: Any, key: Key) -> Any:
    """``x[key]``, by NumPy's rules."""
    basic = (int, np.integer, slice, type(None), type(...))
    if not all(isinstance(item, basic) and type(item) is not bool for item in key):
        return _gather(x, key)
    if not isinstance(x, Traced):
        return library_of(x).index(x, key)
    shape = x.value.shape
    return _step(x, index(x.value, key), lambda grad: _embed(grad, key, shape))


def _embed(x: Any, key: Key, shape: Shape) -> Any:
    if not isinstance(x, Traced):
        return library_of(x).embed(x, key, shape)
    return _step(x, _embed(x.value, key, shape), lambda grad: index(grad, key))


def _gather(x: Any, key: Key) -> Any:
    """Advanced indexing as `take_along_axis`, whose backward sums repeated positions in a fixed order."""
    key = tuple(to_numpy(item) if library_of(item) is not NUMPY else item for item in key)
    shape = tuple(x.shape)
    # Indexing each axis's broadcast coordinates costs the size of the result, not that of `x`.
    positions = np.broadcast_to(np.int64(0), shape)[key]
    for axis, coordinates in enumerate(np.indices(shape, sparse=True)):
        positions = positions + np.broadcast_to(coordinates * math.prod(shape[axis + 1 :]), shape)[key]
    flat = library_of(plain(x)).upload(np.ravel(positions), plain(x))
    return reshape(ops.take_along_axis(reshape(x, -1), flat, 0), positions.shape)


SHAPE_FUNCTIONS: tuple[Any, ...] = (
    reshape,
    transpose,
    flip,
    broadcast_to,
    concatenate,
    stack,
    split,
    pad,
    stop_gradient,
)
