"""The gradient of an extreme, on a GPU. The reductions themselves are reducers."""

from ..._algorithms.scan.cuda_sums import accumulate  # noqa: F401
from ..._lang import Array, sign
from ..._runtime import Shape
from ..._runtime.cuda import cuda, grid_range, launch_flat
from .formulas import index_within


@cuda.jit
def _route(grad: Array, positions: Array, signs: Array | None, dx: Array) -> None:
    for i in grid_range(grad.size):
        place = positions[i]
        if 0 <= place < dx.size:  # an empty line has no extreme
            dx[place] = grad[i] if signs is None else grad[i] * sign(signs[place])


def route(grad: Array, positions: Array, signs: Array | None, dx: Array) -> None:
    signs = None if signs is None else signs.ravel()
    launch_flat(_route, grad.size, grad.ravel(), positions.ravel(), signs, dx.ravel())


@cuda.jit
def _localize(positions: Array, shape: Shape, kept: Shape, indices: Array) -> None:
    for i in grid_range(indices.size):
        indices[i] = index_within(positions[i], shape, kept)


def localize(positions: Array, shape: Shape, kept: Shape, indices: Array) -> None:
    launch_flat(_localize, indices.size, positions.ravel(), shape, kept, indices.ravel())


def reports_zero(x: Array) -> bool:
    """Looking would make the host wait, so on a GPU a zero goes on to give NaN."""
    return False


def may_be_scaled(scale: Array) -> bool:
    """Looking would make the host wait, so a GPU always applies the scale."""
    return True


def may_have_overflowed(x: Array) -> bool:
    """Looking would make the host wait, so a GPU always computes what would replace an overflow."""
    return True
