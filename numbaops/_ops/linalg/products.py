"""Products of matrices, and their BLAS forms."""

from ..._algorithms.elementwise import map_elements
from ..._dispatch.front import (
    Array,
    Floats,
    InPlace,
    Out,
    Shape,
    StridedFloats,
    backward_of,
    broadcast_shape,
    check_shape,
    gradient,
    inline,
    op,
    product,
    result,
    several,
    wide_empty,
)
from ..._lang import Number, formula, identity
from .batches import (
    as_left,
    as_one_matrix,
    as_right,
    is_one_matrix,
    product_shape,
    stacked_product,
    transposed,
)

__all__ = ["axpy", "gemm", "matmul", "matmul_backward"]


@inline
def _as_stack(c: Array, a: Array, b: Array) -> Array:
    """The product `c` with the axes that a vector operand leaves out."""
    return c.reshape(product_shape(a.shape, b.shape))


@inline
def scaled_product(a: Array, b: Array, alpha: float, out: Array | None) -> Array:
    """``alpha * (a @ b)``."""
    c = result(out, product_shape(a.shape, b.shape), a)
    left, right = as_left(a), as_right(b)
    stacked_product(left, right, _as_stack(c, left, right), alpha, 0.0)
    return c


@op(halves=True)
def matmul(a: StridedFloats, b: StridedFloats, *, out: Out = None) -> Array:
    """The matrix product ``a @ b``, by NumPy's rules: batches broadcast, and a vector is a row or a column.

    Transposed and strided operands are read where they lie.

    Examples
    --------
    >>> matmul([[1.0, 2.0], [3.0, 4.0]], [1.0, 1.0])
    array([3., 7.])
    """
    return scaled_product(a, b, 1.0, out)


@inline
def _summed_product(a: Array, b: Array, target: Array | None, shape: Shape) -> None:
    """``a @ b``, summed over the batch axes along which `target`, seen in `shape`, was broadcast."""
    if target is not None:
        full = product_shape(a.shape, b.shape)
        if product(full, 0, len(full)) == target.size:
            stacked_product(a, b, target.reshape(full), 1.0, 0.0)
        else:
            products = wide_empty(full, target)
            stacked_product(a, b, products, 1.0, 0.0)
            map_elements(identity, full, (products,), (), (target.reshape(shape),))


@backward_of(matmul, "a", "b", skips=True, halves=True)
def matmul_backward(
    grad: Floats, a: StridedFloats, b: StridedFloats, *, out: Out = None
) -> tuple[Array, Array]:
    """The gradients of `matmul`.

    Since ``c_ij = Σ_p a_ip b_pj``::

        da = grad @ bᵀ,  db = aᵀ @ grad

    each summed over the batches that its operand was broadcast along.
    """
    check_shape("grad", grad, product_shape(a.shape, b.shape))
    out_a, out_b = several(out, 2)
    da, db = gradient(out_a, a), gradient(out_b, b)
    left, right = as_left(a), as_right(b)
    stack = _as_stack(grad, left, right)
    _summed_product(stack, transposed(right), da, left.shape)
    if b.ndim <= 2 and a.ndim > 2 and is_one_matrix(left):  # the sum over batches joins the product's own
        _summed_product(transposed(as_one_matrix(left)), as_one_matrix(stack), db, right.shape)
    else:
        _summed_product(transposed(left), stack, db, right.shape)
    return da, db


@op
def gemm(a: StridedFloats, b: StridedFloats, out: InPlace, alpha: float = 1.0, beta: float = 0.0) -> None:
    """In place: ``out = alpha * a @ b + beta * out``. With ``beta=0``, what `out` held is ignored.

    Examples
    --------
    >>> out = np.ones((1, 1))
    >>> gemm([[1.0, 2.0]], [[3.0], [4.0]], out, beta=0.5)
    >>> out
    array([[11.5]])
    """
    check_shape("out", out, product_shape(a.shape, b.shape))
    left, right = as_left(a), as_right(b)
    stacked_product(left, right, _as_stack(out, left, right), alpha, beta)


@formula
def _scaled_sum(y: Number, x: Number, alpha: Number) -> Number:
    return alpha * x + y


@op
def axpy(alpha: float, x: Floats, y: InPlace) -> None:
    """In place: ``y += alpha * x``. `x` broadcasts to `y`.

    Examples
    --------
    >>> y = np.ones(2)
    >>> axpy(2.0, [1.0, 2.0], y)
    >>> y
    array([3., 5.])
    """
    check_shape("y", y, broadcast_shape(x.shape, y.shape, "x and y"))
    map_elements(_scaled_sum, y.shape, (y, x), (alpha,), (y,))
