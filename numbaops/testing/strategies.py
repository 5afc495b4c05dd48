"""Hypothesis strategies for the inputs of array operations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .layouts import LAYOUTS

try:
    from hypothesis import strategies as st
except ImportError as error:
    raise ImportError(
        "numbaops.testing.strategies needs Hypothesis: pip install 'numbaops[testing]'"
    ) from error

__all__ = ["ConvGeometry", "arrays", "axes", "boxes", "broadcast_pairs", "conv_geometry", "layouts", "shapes"]

Shape = tuple[int, ...]

# Kernels change path at vector widths, block sizes and the size that is worth threads: all powers of two.
_THRESHOLDS = tuple(2**power for power in range(4, 25))
_SEEDS = st.integers(0, 2**32 - 1)


def _drawn(draw: st.DrawFn, value: Any) -> Any:
    return draw(value) if isinstance(value, st.SearchStrategy) else value


@st.composite
def shapes(
    draw: st.DrawFn,
    min_dims: int = 1,
    max_dims: int = 4,
    min_side: int = 1,
    max_side: int = 6,
    max_size: int = 2**17,
) -> Shape:
    """Draw a shape of at most `max_size` elements, unless `min_side` demands more.

    Sides lie between `min_side` (0 allows empty arrays) and `max_side`. In about a third of the
    draws, one or two of them grow to near a power of two from 16 up, to reach the tuned paths.
    """
    sides = draw(st.lists(st.integers(min_side, max_side), min_size=min_dims, max_size=max_dims))

    def room(axis: int) -> int:
        return max_size // int(np.prod([max(side, 1) for i, side in enumerate(sides) if i != axis]))

    for axis in range(len(sides)):
        sides[axis] = max(min_side, min(sides[axis], room(axis)))
    for _ in range(draw(st.sampled_from((0, 0, 0, 0, 1, 2))) if sides else 0):
        axis = draw(st.integers(0, len(sides) - 1))
        if fitting := [size for size in _THRESHOLDS if min_side < size <= room(axis)]:
            side = draw(st.sampled_from(fitting)) + draw(st.sampled_from((1, 0, -1, 7)))
            sides[axis] = min(side, room(axis))
    return tuple(sides)


@st.composite
def arrays(
    draw: st.DrawFn,
    shape: int | Shape | st.SearchStrategy[Shape] | None = None,
    dtype: DTypeLike | st.SearchStrategy[Any] = np.float64,
    low: float = -3.0,
    high: float = 3.0,
) -> np.ndarray:
    """Draw an array that is uniform on ``[low, high)``; `shape` and `dtype` may be strategies.

    Only a seed is drawn and NumPy fills the array, so a large one is cheap. Integer dtypes work
    too, and booleans ignore the bounds.
    """
    size = _drawn(draw, shapes() if shape is None else shape)
    kind = np.dtype(_drawn(draw, dtype))
    rng = np.random.default_rng(draw(_SEEDS))
    if kind.kind == "b":
        return np.asarray(rng.random(size) < 0.5)
    if kind.kind in "iu":
        return np.asarray(rng.integers(max(int(low), np.iinfo(kind).min), int(high), size), kind)
    return np.asarray(rng.uniform(low, high, size), kind)


@st.composite
def axes(draw: st.DrawFn, ndim: int, allow_none: bool = True, allow_tuple: bool = True) -> int | Shape | None:
    """Draw an `axis` argument: an int, None, or a tuple of distinct axes in any order and of either sign."""
    forms = ["int"] * (ndim > 0) + ["none"] * allow_none + ["tuple"] * allow_tuple
    form = draw(st.sampled_from(forms))
    if form == "none":
        return None
    if form == "int":
        return draw(st.integers(-ndim, ndim - 1))
    chosen = draw(st.permutations(range(ndim)))[: draw(st.integers(0, ndim))]
    return tuple(axis - ndim * draw(st.booleans()) for axis in chosen)


def layouts() -> st.SearchStrategy[Callable[[np.ndarray], np.ndarray]]:
    """Draw a function of `LAYOUTS`, which returns an array's values in another memory layout."""
    return st.sampled_from(list(LAYOUTS.values()))


@st.composite
def broadcast_pairs(
    draw: st.DrawFn, shape: Shape | st.SearchStrategy[Shape] | None = None
) -> tuple[Shape, Shape]:
    """Draw two shapes that broadcast to `shape`, which is by default drawn from `shapes`."""
    full = _drawn(draw, shapes(min_dims=0) if shape is None else shape)
    pair = [list(full), list(full)]
    for axis in range(len(full)):
        if (stretched := draw(st.sampled_from((None, 0, 1)))) is not None:
            pair[stretched][axis] = 1
    shorter = pair[draw(st.integers(0, 1))]
    while shorter and shorter[0] == 1 and draw(st.booleans()):
        del shorter[0]
    return tuple(pair[0]), tuple(pair[1])


class ConvGeometry(NamedTuple):
    """A valid convolution: ``conv2d(x, weight, bias, **geometry.options)`` has `output_shape`."""

    x_shape: Shape
    weight_shape: Shape
    output_shape: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    groups: int

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments of the convolution."""
        return {
            "stride": self.stride,
            "padding": self.padding,
            "dilation": self.dilation,
            "groups": self.groups,
        }


@st.composite
def conv_geometry(
    draw: st.DrawFn, spatial_dims: int = 2, max_channels: int = 20, max_side: int = 20, max_kernel: int = 4
) -> ConvGeometry:
    """Draw a convolution with a non-empty result. `max_channels` counts per group.

    The shapes that have their own kernels (pointwise, dense 3×3, depthwise) come up often.
    """
    form = draw(st.sampled_from(("general", "general", "pointwise", "3x3", "depthwise")))

    def per_axis(low: int, high: int) -> Shape:
        return tuple(draw(st.integers(low, high)) for _ in range(spatial_dims))

    ones = (1,) * spatial_dims
    if form in ("pointwise", "3x3"):
        side = 1 if form == "pointwise" else min(3, max_kernel)
        kernel, stride, dilation, padding = (side,) * spatial_dims, ones, ones, per_axis(0, side // 2)
    else:
        kernel, stride, dilation, padding = (
            per_axis(1, max_kernel),
            per_axis(1, 3),
            per_axis(1, 2),
            per_axis(0, 3),
        )
    if form == "depthwise":
        groups, inputs, outputs = draw(st.integers(1, max_channels)), 1, draw(st.integers(1, 2))
    else:
        groups = draw(st.sampled_from((1, 1, 2, 3)))
        inputs, outputs = draw(st.integers(1, max_channels)), draw(st.integers(1, max_channels))

    sides, out_sides = [], []
    for k, s, d, p in zip(kernel, stride, dilation, padding):
        span = d * (k - 1) + 1
        least = max(span - 2 * p, 1)
        sides.append(draw(st.integers(least, max(least, max_side))))
        out_sides.append((sides[-1] + 2 * p - span) // s + 1)
    batch = draw(st.integers(1, 3))
    return ConvGeometry(
        (batch, groups * inputs, *sides),
        (groups * outputs, inputs, *kernel),
        (batch, groups * outputs, *out_sides),
        stride,
        padding,
        dilation,
        groups,
    )


@st.composite
def boxes(
    draw: st.DrawFn,
    count: int | st.SearchStrategy[int] | None = None,
    size: tuple[float, float] = (64.0, 64.0),
    dtype: DTypeLike | st.SearchStrategy[Any] = np.float64,
    min_side: float = 1.0,
    degenerate: bool = False,
) -> np.ndarray:
    """Draw ``(count, 4)`` boxes ``(x0, y0, x1, y1)`` inside an image of `size`, which is (height, width).

    `count` is 0 to 40 by default. With `degenerate`, some boxes are empty, inverted or repeated.
    """
    n = _drawn(draw, st.integers(0, 40) if count is None else count)
    rng = np.random.default_rng(draw(_SEEDS))
    extent = np.array(size[::-1], np.float64)
    sides = rng.uniform(min_side, extent, (n, 2))
    corner = rng.uniform(0.0, extent - sides)
    result = np.hstack([corner, corner + sides])
    if degenerate:
        form = rng.integers(0, 8, n)
        result[form == 0, 2] = result[form == 0, 0]
        result[form == 1] = result[form == 1][:, [2, 3, 0, 1]]
        result[form == 2] = result[:1]
    return result.astype(_drawn(draw, dtype))
