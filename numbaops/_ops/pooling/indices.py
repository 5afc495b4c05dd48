"""The variants of max pooling for ``return_indices=True``."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._algorithms.items import each
from ..._dispatch.front import (
    Array,
    Flag,
    Floats,
    Grads,
    Indices,
    Ints,
    Out,
    Saved,
    inline,
    result,
    several,
    upstream,
    variant_of,
)
from . import maxima
from .formulas import winning_pixel
from .stages import in_planes, in_volumes, planes_gradient, volumes_gradient
from .windows import Pooling, pooling


@inline
def _place_in_plane(item: int, indices: Array, codes: Array, plan: Pooling) -> None:
    line, j = divmod(item, codes.shape[2])
    row, column = winning_pixel(plan.planes, codes, line, j)
    indices[item] = row * plan.planes.across.size + column


@inline
def _place_in_volume(item: int, indices: Array, codes: tuple[Array, Array], plan: Pooling) -> None:
    (down, across, _, _), depth = plan.planes, plan.depth.down
    line, place = divmod(item, down.windows * across.windows)
    own = winning_pixel(plan.depth, codes[1], line, place)[0]
    i, j = divmod(place, across.windows)
    row, column = winning_pixel(
        plan.planes, codes[0], (line // depth.windows * depth.size + own) * down.windows + i, j
    )
    indices[item] = (own * down.size + row) * across.size + column


def _define(
    rank: int, find: Callable[..., Any], place: Callable[..., None], route: Callable[..., Array]
) -> None:
    def forward(
        x: Floats,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        dilation: Ints = 1,
        return_indices: Flag = False,
        *,
        out: Out = None,
    ) -> tuple[tuple[Array, Indices], Saved]:
        plan, shape = pooling(rank, x.shape, kernel_size, stride, padding, ceil_mode, dilation)
        out_y, out_indices = several(out, 2)
        y, indices = result(out_y, shape, x), result(out_indices, shape, x, np.int64)
        codes = find(plan, x, y)
        each(place, y.size, 32, (indices.ravel(), codes, plan))
        return (y, indices), codes

    def backward(
        grad: Grads,
        x: Floats,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        dilation: Ints = 1,
        return_indices: Flag = False,
        *,
        saved: Saved = None,
        out: Out = None,
    ) -> Array:
        plan, shape = pooling(rank, x.shape, kernel_size, stride, padding, ceil_mode, dilation)
        return route(plan, upstream(several(grad, 2)[0], shape, x), x, saved, result(out, x.shape, x))

    name = f"max_pool{rank}d"
    variant_of(getattr(maxima, name), "indices", "return_indices", saves=True)(forward)
    variant_of(getattr(maxima, f"{name}_forward"), "indices", "return_indices")(forward)
    variant_of(getattr(maxima, f"{name}_backward"), "indices", "return_indices")(backward)


_define(1, in_planes, _place_in_plane, planes_gradient)
_define(2, in_planes, _place_in_plane, planes_gradient)
_define(3, in_volumes, _place_in_volume, volumes_gradient)
