"""Max pooling of planes, and of volumes as planes and then slices, with the codes that it saves."""

import numpy as np

from ..._dispatch.front import Array, Saved, Shape, backends, check_saved, empty, inline, saved_parts
from .windows import Pooling, Windows

device = backends(__name__)


@inline
def _codes_shape(windows: Windows, shape: Shape) -> Shape:
    return windows.digits, shape[0] * shape[1] * shape[2], shape[3]


@inline
def _find_maxima(windows: Windows, x: Array, y: Array) -> Array:
    """Fill the images `y`, and give the place of each maximum in its window: one byte, up to 16×16."""
    codes = empty(_codes_shape(windows, y.shape), x, np.uint8)
    device(x).max_pool(windows, x, y, codes)
    return codes


@inline
def in_planes(plan: Pooling, x: Array, y: Array) -> Array:
    return _find_maxima(plan.planes, x.reshape(plan.stages.x), y.reshape(plan.stages.pooled_slices))


@inline
def in_volumes(plan: Pooling, x: Array, y: Array) -> tuple[Array, Array]:
    """The first maximum of a window is in the first slice that has it."""
    between = empty(plan.stages.slices_as_rows, x)
    codes = in_planes(plan, x, between)
    return codes, _find_maxima(plan.depth, between, y.reshape(plan.stages.y))


@inline
def planes_gradient(plan: Pooling, grad: Array, x: Array, saved: Saved, dx: Array) -> Array:
    if saved is None:
        codes = in_planes(plan, x, empty(grad.shape, x))
    else:
        check_saved(saved, _codes_shape(plan.planes, plan.stages.pooled_slices), x, np.uint8)
        codes = saved
    device(x).max_pool_backward(plan.planes, grad, codes, dx)
    return dx


@inline
def volumes_gradient(plan: Pooling, grad: Array, x: Array, saved: Saved, dx: Array) -> Array:
    codes = in_volumes(plan, x, empty(grad.shape, x)) if saved is None else saved_parts(saved, 2)
    check_saved(codes[1], _codes_shape(plan.depth, plan.stages.y), x, np.uint8)
    between = empty(plan.stages.slices_as_rows, x)
    device(x).max_pool_backward(plan.depth, grad, codes[1], between)
    return planes_gradient(plan, between, x, codes[0], dx)
