"""The product of a dense layer."""

from ..._algorithms.gemm import matrix_product
from ..._algorithms.packed import FormatName, Packed, project, project_back
from ..._algorithms.reduce import sum_axis
from ..._dispatch.front import (
    Array,
    Bytes,
    Floats,
    Ints,
    Out,
    Shape,
    StridedFloats,
    backward_of,
    check_shape,
    fail,
    gradient,
    inline,
    op,
    packed_form,
    product,
    public_function,
    result,
    round_into,
    several,
    widened,
)

__all__ = ["linear", "linear_backward", "linear_backward_input", "linear_backward_weight"]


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


@op(halves=True)
def linear(x: Floats, weight: StridedFloats, bias: Floats | None = None, *, out: Out = None) -> Array:
    """``y = x @ weightᵀ + bias``, over the last axis of `x`. `weight` is ``(out, in)``.

    It may be a `PackedWeight`. On the CPU, a row's bits then do not depend on the other rows.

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


@packed_form(linear)
def _packed_linear(
    x: Floats,
    weight: Bytes,
    bias: Floats | None = None,
    *,
    format: FormatName = "float32",
    shape: Ints = (),
    out: Out = None,
) -> Array:
    y_shape, x_rows, y_rows = _linear_shapes(x.shape, shape)
    check_shape("bias", bias, y_shape[-1:])
    y = result(out, y_shape, x)
    project(x.reshape(x_rows), Packed(weight, format, shape), bias, y.reshape(y_rows))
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
        project_back(grad_rows, weight, dx.reshape(x_rows))
    if dweight is not None:
        matrix_product(grad_rows.T, x.reshape(x_rows), dweight)
    if dbias is not None:
        sums = widened(dbias)
        sum_axis(grad.reshape((1,) + y_rows), sums.reshape((1, sums.size)))
        round_into(sums, dbias)


@backward_of(linear, "x", "weight", "bias", skips=True, halves=True)
def linear_backward(
    grad: Floats, x: Floats, weight: StridedFloats, bias: Floats | None = None, *, out: Out = None
) -> tuple[Array, Array, Array]:
    """The gradients of `linear`.

    Since ``y_no = Σ_i x_ni weight_oi + bias_o``::

        dx = grad @ weight,  dweight = gradᵀ @ x,  dbias = sum(grad, over rows)

    A `PackedWeight` gets None, and `dx` passes straight through its rounding of `x`.
    """
    out_x, out_weight, out_bias = several(out, 3)
    dx, dweight, dbias = gradient(out_x, x), gradient(out_weight, weight), gradient(out_bias, bias)
    _linear_gradients(grad, x, weight, bias, dx, dweight, dbias)
    return dx, dweight, dbias


@packed_form(linear_backward)
def _packed_linear_backward(
    grad: Floats,
    x: Floats,
    weight: Bytes,
    bias: Floats | None = None,
    *,
    format: FormatName = "float32",
    shape: Ints = (),
    out: Out = None,
) -> tuple[Array, None, Array]:
    out_x, _, out_bias = several(out, 3)
    dx, dbias = gradient(out_x, x), gradient(out_bias, bias)
    _linear_gradients(grad, x, Packed(weight, format, shape), bias, dx, None, dbias)
    return dx, None, dbias


@public_function
def linear_backward_input(
    grad: Floats, x: Floats, weight: StridedFloats, bias: Floats | None = None, *, out: Out = None
) -> Array:
    """The gradient of `x` alone, from the arguments of `linear_backward`."""
    dx = result(out, x.shape, x)
    _linear_gradients(grad, x, weight, bias, dx, None, None)
    return dx


@packed_form(linear_backward_input)
def _packed_linear_backward_input(
    grad: Floats,
    x: Floats,
    weight: Bytes,
    bias: Floats | None = None,
    *,
    format: FormatName = "float32",
    shape: Ints = (),
    out: Out = None,
) -> Array:
    dx = result(out, x.shape, x)
    _linear_gradients(grad, x, Packed(weight, format, shape), bias, dx, None, None)
    return dx


@public_function
def linear_backward_weight(
    grad: Floats, x: Floats, weight: StridedFloats, bias: Floats | None = None, *, out: Out = None
) -> Array:
    """The gradient of `weight` alone, from the arguments of `linear_backward`."""
    dweight = result(out, weight.shape, x)
    _linear_gradients(grad, x, weight, bias, None, dweight, None)
    return dweight
