"""Resizing signals, images and volumes."""

from typing import Any, Literal, NamedTuple

from ..._dispatch.front import (
    Array,
    Floats,
    Ints,
    Out,
    Reals,
    Shape,
    backward_of,
    check_shape,
    fail,
    inline,
    op,
    result,
)
from .._shared.images import MAX_SIDE, Sides, axis_names, check_sides, in_form_of, sides_of, volume_shape
from .._shared.separable import map_volumes
from .taps import AREA, CUBIC, LINEAR, NEAREST, NEAREST_EXACT, Filter, resize_taps

__all__ = ["resize", "resize_backward"]

Mode = Literal["bilinear", "nearest", "bicubic", "area", "nearest-exact", "linear", "trilinear"]

Factors = tuple[float, float, float]


class Resizing(NamedTuple):
    filter: Filter
    factors: Factors
    x: Shape
    """``(volumes, D, H, W)``."""
    y: Shape


@inline
def _filter(mode: str, shape: Shape, align_corners: bool, antialias: bool) -> Filter:
    kind = NEAREST if mode == "nearest" else NEAREST_EXACT if mode == "nearest-exact" else AREA
    rank = min(max(len(shape) - 2, 1), 3)
    if kind == AREA and mode != "area":
        kind, rank = (
            CUBIC if mode == "bicubic" else LINEAR,
            1 if mode == "linear" else 3 if mode == "trilinear" else 2,
        )
    if len(shape) != rank + 2:
        fail(ValueError, "x must have shape (N, C, {}) for mode '{}', not {}", axis_names(rank), mode, shape)
    if kind < LINEAR and (align_corners or antialias):
        name = "align_corners" if align_corners else "antialias"
        fail(ValueError, "{} is True, but applies only to the linear and cubic modes", name)
    return Filter(kind, align_corners, antialias)


@inline
def _factors(scale_factor: Any, rank: int) -> Factors:
    """They are 0 where there is none."""
    if scale_factor is None:
        return 0.0, 0.0, 0.0
    count, given = len(scale_factor), scale_factor + (0.0,)
    if count != 1 and count != rank:
        fail(ValueError, "scale_factor must be one number or ({}), not {}", axis_names(rank), scale_factor)
    for k in range(count):
        if not 0 < given[k] <= MAX_SIDE:
            fail(
                ValueError, "scale_factor is {}, but must be positive, and at most {}", scale_factor, MAX_SIDE
            )
    return given[0] * (rank > 2), given[max(count - 2, 0)] * (rank > 1), given[count - 1]


@inline
def _sides(size: Shape | None, factors: Factors, rank: int, volume: Shape) -> Sides:
    if (size is None) == (factors[2] == 0):
        fail(ValueError, "give either size or scale_factor")
    if size is None:
        return (
            int(volume[2] * factors[0]) + (rank < 3),
            int(volume[3] * factors[1]) + (rank < 2),
            int(volume[4] * factors[2]),
        )
    return sides_of("size", size, rank, 1)


@inline(memoize=True)
def _resizing(shape: Shape, size: Shape | None, scale_factor: Any, filter: Filter) -> tuple[Resizing, Shape]:
    rank = len(shape) - 2
    volume, factors = volume_shape(shape, rank), _factors(scale_factor, rank)
    if min(volume[2:]) < 1 or max(volume[2:]) > MAX_SIDE:
        fail(ValueError, "x has shape {}, but its height and width must be from 1 to {}", shape, MAX_SIDE)
    sides = _sides(size, factors, rank, volume)
    resized, volumes = in_form_of(shape, rank, volume[:2] + sides), (volume[0] * volume[1],)
    check_sides("size", sides, resized[2:])
    return Resizing(filter, factors, volumes + volume[2:], volumes + sides), resized


@inline
def _resized(plan: Resizing, transposed: bool, x: Array, y: Array) -> Array:
    filter, factors, old, new = plan
    if x.size:
        taps = (
            resize_taps(old[1], new[1], factors[0], filter, transposed),
            resize_taps(old[2], new[2], factors[1], filter, transposed),
            resize_taps(old[3], new[3], factors[2], filter, transposed),
        )
        map_volumes(taps, max(old[1], new[1]) > 1, (new, old) if transposed else (old, new), x, y)
    return y


@op
def resize(
    x: Floats,
    size: Ints | None = None,
    mode: Mode = "bilinear",
    align_corners: bool = False,
    scale_factor: Reals | None = None,
    antialias: bool = False,
    *,
    out: Out = None,
) -> Array:
    """Resize each signal, image or volume to `size`, or by `scale_factor`, as PyTorch's ``interpolate`` does.

    Along an axis of n inputs and m outputs, with ``s = n / m`` or ``1 / scale_factor``, output i reads::

        (i + 1/2) s - 1/2      "linear", "bilinear", "trilinear" and "bicubic", which repeat the edges
        i (n - 1) / (m - 1)    the same with align_corners
        floor(i s)             "nearest", in float32
        floor((i + 1/2) s)     "nearest-exact"

    ``"area"`` is adaptive average pooling. With `antialias`, the linear and cubic filters widen by s
    when they shrink, and give what Pillow does.

    Examples
    --------
    >>> resize([[[[0.0, 4.0]]]], (1, 4))
    array([[[[0., 1., 3., 4.]]]])
    """
    plan, shape = _resizing(x.shape, size, scale_factor, _filter(mode, x.shape, align_corners, antialias))
    return _resized(plan, False, x, result(out, shape, x))


@backward_of(resize, "x")
def resize_backward(
    grad: Floats,
    x: Floats,
    size: Ints | None = None,
    mode: Mode = "bilinear",
    align_corners: bool = False,
    scale_factor: Reals | None = None,
    antialias: bool = False,
    *,
    out: Out = None,
) -> Array:
    """The gradient of `resize`.

    With the weights of each axis as a matrix, ``y = A x Bᵀ``. So::

        dx = Aᵀ grad B
    """
    plan, shape = _resizing(x.shape, size, scale_factor, _filter(mode, x.shape, align_corners, antialias))
    check_shape("grad", grad, shape)
    return _resized(plan, True, grad, result(out, x.shape, x))
