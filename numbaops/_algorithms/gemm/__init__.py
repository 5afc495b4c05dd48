"""The matrix product that the ops are built on."""

from ..._lang import Array, inline
from ..._runtime.arrays import backends

_device = backends(__name__)


@inline
def matrix_product(
    a: Array, b: Array, c: Array, alpha: float = 1.0, beta: float = 0.0, bias: Array = None
) -> None:
    """``c = alpha * a @ b + beta * c``, or ``alpha * a @ b + bias``, for fronts and CPU kernels.

    The three are matrices, or batches of one length. `a` and `b` have any strides, zero included.
    `c` has contiguous rows and overlaps neither; with ``beta=0`` it is not read. `bias` is a
    contiguous row. Called from a parallel kernel, the product runs on the calling thread.

    On the CPU any of the arrays may be in half precision, if `beta` is 0.
    """
    _device(c).multiply(a, b, c, alpha, beta, bias)
