"""NumPy's shape functions, for every kind of array. On a traced array they give views where NumPy does."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._compiler.nested import leaves, map_leaves
from .._dispatch.convert import foreign_handler
from . import primitives
from .callables import Tree
from .layouts import follow_layout
from .libraries import NUMPY, library_of
from .mutable import Mutable, as_constant, expose, read, staged, tracing
from .primitives import along
from .tape import Abstract, full, plain


def _joined(x: Any) -> Any:
    """`x` as one array if it is a sequence of traced arrays, whose gradients NumPy's conversion loses."""
    if not isinstance(x, (tuple, list)) or foreign_handler([x]) is None:
        return x
    return stack(x)


def _array(x: Any) -> Any:
    if isinstance(x, (Mutable, Abstract)):
        return x
    x = _joined(x)
    return x if isinstance(x, Mutable) or library_of(x) is not NUMPY else np.asanyarray(x)


def index(x: Any, key: tuple[Any, ...]) -> Any:
    return x.item_at(key) if isinstance(x, Mutable) else primitives.index(x, key)


def _viewed(x: Any, on_layout: Callable[..., Any], on_value: Callable[..., Any], option: Any) -> Any:
    """Apply a function that gives a view in NumPy."""
    if not isinstance(x, Mutable):
        return on_value(x, option)
    return x.view(on_layout(x.layout, option), lambda value: on_value(value, option))


def _lengths(shape: Any) -> tuple[Any, ...]:
    lengths: Any = tuple(shape) if isinstance(shape, Sequence) or np.ndim(shape) else (shape,)
    return tuple(map(operator.index, lengths)) if tracing() else lengths


def reshape(x: Any, shape: int | Sequence[int], order: str = "C") -> Any:
    """`x` with another shape, in which one length may be -1.

    Examples
    --------
    >>> reshape(np.arange(4), (2, -1)).shape
    (2, 2)
    """
    if order not in ("C", "F", "A"):
        raise ValueError(f"reshape: order must be 'C', 'F' or 'A', not {order!r}")
    if order == "A":
        model = x.layout if isinstance(x, Mutable) else x
        order = "F" if isinstance(model, np.ndarray) and model.flags.fnc else "C"
    lengths = _lengths(shape)
    if order == "F":
        return transpose(reshape(transpose(x), lengths[::-1]))
    if not isinstance(x, Mutable):
        return primitives.reshape(_joined(x), lengths)
    try:
        layout = x.layout.reshape(lengths, copy=False)
    except ValueError:  # NumPy would copy
        return x.kind(primitives.reshape(x.read(), lengths))
    return x.view(layout, lambda value: primitives.reshape(value, layout.shape))


def transpose(x: Any, axes: Sequence[int] | None = None) -> Any:
    """`x` with its axes permuted, by default reversed.

    Examples
    --------
    >>> transpose(np.zeros((2, 3, 4)), (0, 2, 1)).shape
    (2, 4, 3)
    """
    x = _array(x)
    order = tuple(range(x.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, x.ndim, "axes")
    return _viewed(x, np.transpose, primitives.transpose, order)


def flip(x: Any, axis: int | Sequence[int] | None = None) -> Any:
    """`x` reversed along `axis`, by default along all.

    Examples
    --------
    >>> flip(np.arange(3))
    array([2, 1, 0])
    """
    x = _array(x)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    return _viewed(x, np.flip, primitives.flip, axes) if axes else x


def broadcast_to(x: Any, shape: int | Sequence[int]) -> Any:
    """`x` repeated to fill `shape`. Its backward is `sum_to`.

    Examples
    --------
    >>> broadcast_to(np.ones(1), 3)
    array([1., 1., 1.])
    """
    return _viewed(_joined(x), np.broadcast_to, primitives.broadcast_to, _lengths(shape))


def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    """`arrays` joined along `axis`, or flattened and joined if it is None.

    Examples
    --------
    >>> concatenate([np.zeros(1), np.ones(2)])
    array([0., 1., 1.])
    """
    arrays = [reshape(x, -1) if axis is None else _array(x) for x in arrays]
    if not any(isinstance(x, Abstract) for x in arrays):
        arrays = list(map(staged, arrays))
    if not arrays:
        raise ValueError("concatenate: arrays is empty")
    axis = normalize_axis_index(axis or 0, arrays[0].ndim, "concatenate")
    shapes = [tuple(x.shape) for x in arrays]
    others = [(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes]
    if any(other != others[0] for other in others):
        raise ValueError(f"concatenate: arrays have shapes {shapes}, which may differ only on axis {axis}")
    if not any(isinstance(x, Mutable) for x in arrays):
        return primitives.concatenate(arrays, axis)
    joined = Mutable.kind(primitives.concatenate([read(as_constant(x)) for x in arrays], axis))
    return follow_layout(joined, lambda *parts: np.concatenate(parts, axis), arrays)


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
    if all(isinstance(x, Mutable) and (len(shape) < 2 or x.is_c_ordered) for x in arrays):
        return Mutable.kind(primitives.stack([x.read() for x in arrays], axis))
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
    return [index(x, along(axis, slice(*ends))) for ends in itertools.pairwise([0, *cuts, length])]


def pad(x: Any, pad_width: Any, mode: str = "constant", **kwargs: Any) -> Any:
    """`x` with ``(before, after)`` more elements along each axis.

    `mode` is ``"constant"`` (with ``constant_values``), ``"edge"``, ``"reflect"``, ``"symmetric"``
    or ``"wrap"``. A NumPy array that is not traced may use any of `numpy.pad`'s.

    Examples
    --------
    >>> pad(np.array([1.0, 2.0]), (1, 2), mode="edge")
    array([1., 1., 2., 2., 2.])
    """
    for name, option in kwargs.items():
        if not all(library_of(leaf).is_constant(leaf) for leaf in leaves(option)):
            raise TypeError(
                f"pad: {name} is traced or needs a gradient, but it is an option, which is a constant: "
                "pass Python numbers, or use concatenate"
            )
    x = staged(_array(x))
    if isinstance(x, Mutable):
        padded = x.kind(pad(x.read(), pad_width, mode, **kwargs))
        return padded.laid_out_like(x.layout) if x.layout.flags.fnc else padded
    if isinstance(x, np.ndarray) and not any(isinstance(leaf, Mutable) for leaf in leaves(kwargs)):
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
            x = index(x, along(axis, np.pad(np.arange(x.shape[axis]), width, mode)))  # type: ignore[call-overload]
    return x


def _pad_constant(x: Any, widths: list[list[int]], values: list[list[float]]) -> Any:
    for axis, sides in enumerate(zip(widths, values)):
        if any(sides[0]):
            before, after = (full((*x.shape[:axis], n, *x.shape[axis + 1 :]), v, x) for n, v in zip(*sides))
            x = concatenate([before, x, after], axis)
    return x


def stop_gradient(x: Tree) -> Tree:
    """The values of `x`, an array or nested lists, tuples and dicts of them, as constants.

    Examples
    --------
    >>> numbaops.grad(stop_gradient)(3.0)
    np.float64(0.0)
    """
    return map_leaves(_constant, x)


def without_gradient(value: Any) -> Any:
    """`stop_gradient` of one immutable value."""
    return library_of(value := plain(value)).detach(value)


def _constant(x: Any) -> Any:
    value = without_gradient(read(x))
    if not isinstance(x, Mutable) or isinstance(value, np.generic):
        return value
    return expose(primitives.duplicate(value))  # a write to it must not reach what the tape saved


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
