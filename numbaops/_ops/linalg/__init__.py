"""Matrix products and distances."""

from ..._algorithms.elementwise import map_elements
from ..._algorithms.gemm import matrix_product
from ..._algorithms.reduce import sum_axis
from ..._dispatch.front import (
    Array,
    Floats,
    InPlace,
    Out,
    Shape,
    StridedFloats,
    backends,
    backward_of,
    broadcast_shape,
    check_rank,
    check_shape,
    empty,
    fail,
    gradient,
    inline,
    op,
    product,
    public_function,
    result,
    several,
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

__all__ = [
    "axpy",
    "gemm",
    "linear",
    "linear_backward",
    "linear_backward_input",
    "linear_backward_weight",
    "matmul",
    "matmul_backward",
    "squared_distances",
    "squared_distances_backward",
]

device = backends(__name__)


@inline
def _as_stack(c: Array, a: Array, b: Array) -> Array:
    """The product `c` with the axes that a vector operand leaves out."""
    return c.reshape(product_shape(a.shape, b.shape))


@op
def matmul(a: StridedFloats, b: StridedFloats, *, out: Out = None) -> Array:
    """The matrix product ``a @ b``, by NumPy's rules: batches broadcast, and a vector is a row or a column.

    Transposed and strided operands are read where they lie.

    Examples
    --------
    >>> matmul([[1.0, 2.0], [3.0, 4.0]], [1.0, 1.0])
    array([3., 7.])
    """
    c = result(out, product_shape(a.shape, b.shape), a)
    left, right = as_left(a), as_right(b)
    stacked_product(left, right, _as_stack(c, left, right), 1.0, 0.0)
    return c


@inline
def _summed_product(a: Array, b: Array, target: Array | None, shape: Shape) -> None:
    """``a @ b``, summed over the batch axes along which `target`, seen in `shape`, was broadcast."""
    if target is not None:
        full = product_shape(a.shape, b.shape)
        if product(full, 0, len(full)) == target.size:
            stacked_product(a, b, target.reshape(full), 1.0, 0.0)
        else:
            products = empty(full, target)
            stacked_product(a, b, products, 1.0, 0.0)
            map_elements(identity, full, (products,), (), (target.reshape(shape),))


@backward_of(matmul, "a", "b", skips=True)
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


@inline(memoize=True)
def _linear_shapes(x: Shape, weight: Shape) -> tuple[Shape, Shape, Shape]:
    """The shape of the result, and those of `x` and of the result as matrices."""
    if len(weight) != 2:
        fail(ValueError, "weight must have shape (out, in), not {}", weight)
    if len(x) == 0 or x[-1] != weight[1]:
        fail(
            ValueError, "x has shape {}, but weight of shape {} needs a last axis of {}", x, weight, weight[1]
        )
    rows = product(x, 0, len(x) - 1)
    return x[:-1] + weight[:1], (rows, weight[1]), (rows, weight[0])


@op
def linear(x: Floats, weight: StridedFloats, bias: Floats | None = None, *, out: Out = None) -> Array:
    """``y = x @ weightᵀ + bias``, over the last axis of `x`. `weight` is ``(out, in)``.

    Examples
    --------
    >>> linear([[1.0, 2.0]], [[1.0, 1.0], [1.0, -1.0]], [0.5, 0.5])
    array([[ 3.5, -0.5]])
    """
    shape, x_rows, y_rows = _linear_shapes(x.shape, weight.shape)
    check_shape("bias", bias, shape[-1:])
    y = result(out, shape, x)
    matrix_product(x.reshape(x_rows), weight.T, y.reshape(y_rows), 1.0, 0.0, bias)
    return y


@inline
def _linear_gradients(
    grad: Array, x: Array, weight: Array, bias: Array, dx: Array, dweight: Array, dbias: Array
) -> None:
    shape, x_rows, y_rows = _linear_shapes(x.shape, weight.shape)
    check_shape("bias", bias, shape[-1:])
    check_shape("grad", grad, shape)
    grad_rows = grad.reshape(y_rows)
    if dx is not None:
        matrix_product(grad_rows, weight, dx.reshape(x_rows))
    if dweight is not None:
        matrix_product(grad_rows.T, x.reshape(x_rows), dweight)
    if dbias is not None:
        sum_axis(grad.reshape((1,) + y_rows), dbias.reshape((1, dbias.size)))


@backward_of(linear, "x", "weight", "bias", skips=True)
def linear_backward(
    grad: Floats, x: Floats, weight: StridedFloats, bias: Floats | None = None, *, out: Out = None
) -> tuple[Array, Array, Array]:
    """The gradients of `linear`.

    Since ``y_no = Σ_i x_ni weight_oi + bias_o``::

        dx = grad @ weight,  dweight = gradᵀ @ x,  dbias = sum(grad, over rows)
    """
    out_x, out_weight, out_bias = several(out, 3)
    dx, dweight, dbias = gradient(out_x, x), gradient(out_weight, weight), gradient(out_bias, bias)
    _linear_gradients(grad, x, weight, bias, dx, dweight, dbias)
    return dx, dweight, dbias


@public_function
def linear_backward_input(
    grad: Floats, x: Floats, weight: StridedFloats, bias: Floats | None = None, *, out: Out = None
) -> Array:
    """The gradient of `x` alone, from the arguments of `linear_backward`."""
    dx = result(out, x.shape, x)
    _linear_gradients(grad, x, weight, bias, dx, None, None)
    return dx


@public_function
def linear_backward_weight(
    grad: Floats, x: Floats, weight: StridedFloats, bias: Floats | None = None, *, out: Out = None
) -> Array:
    """The gradient of `weight` alone, from the arguments of `linear_backward`."""
    dweight = result(out, weight.shape, x)
    _linear_gradients(grad, x, weight, bias, None, dweight, None)
    return dweight


@inline
def _distances_shape(a: Array, b: Array) -> Shape:
    check_rank("a", a, 2, "(N, D)")
    check_rank("b", b, 2, "(M, D)")
    if a.shape[1] != b.shape[1]:
        fail(ValueError, "a and b have shapes {} and {}, whose points differ in dimension", a.shape, b.shape)
    return a.shape[0], b.shape[0]


@op
def squared_distances(a: Floats, b: Floats, *, out: Out = None) -> Array:
    """``y[i, j] = Σ (a[i] - b[j])²`` for points `a` of shape ``(N, D)`` and `b` of shape ``(M, D)``.

    The differences come first. Expanding the square into a matrix product would cancel for points
    that are far from the origin, and could turn negative.

    Examples
    --------
    >>> squared_distances(np.float32([[1e6, 0]]), np.float32([[1e6 + 3, 4]]))
    array([[25.]], dtype=float32)
    """
    y = result(out, _distances_shape(a, b), a)
    device(a).squared_distances(a, b, y)
    return y


@inline
def _pull_towards(grad: Array, points: Array, others: Array, dpoints: Array | None) -> None:
    if dpoints is not None:
        device(points).weighted_differences(grad, points, others, dpoints)


@backward_of(squared_distances, "a", "b", skips=True)
def squared_distances_backward(grad: Floats, a: Floats, b: Floats, *, out: Out = None) -> tuple[Array, Array]:
    """The gradients of `squared_distances`.

    Since ``dy_ij/da_i = 2 (a_i - b_j)``::

        da[i] = 2 Σ_j grad[i, j] (a[i] - b[j]),  db[j] = 2 Σ_i grad[i, j] (b[j] - a[i])
    """
    check_shape("grad", grad, _distances_shape(a, b))
    out_a, out_b = several(out, 2)
    da, db = gradient(out_a, a), gradient(out_b, b)
    _pull_towards(grad, a, b, da)
    _pull_towards(grad.T, b, a, db)
    return da, db
