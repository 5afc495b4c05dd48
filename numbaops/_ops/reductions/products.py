"""Products and running products."""

from ..._algorithms.elementwise import map_elements
from ..._algorithms.reduce import reduce
from ..._algorithms.reduce.products import FACTORS, PRODUCT, product_gradient
from ..._algorithms.scan import scan
from ..._dispatch.front import (
    Array,
    Flag,
    Floats,
    Ints,
    Out,
    around_axis,
    backward_of,
    check_shape,
    empty,
    op,
    result,
)
from .axes import aligned, reduced, reduced_axes
from .scanners import EARLIER_PRODUCT, RUNNING_PRODUCT, RUNNING_PRODUCT_GRADIENT


@op(reduces="any order")
def prod(x: Floats, axis: Ints | None = None, keepdims: Flag = False, *, out: Out = None) -> Array:
    """The product over `axis`. That of no elements is 1.

    Exponents are added apart from the digits, so the result is right even where a partial product
    would overflow or underflow.

    Examples
    --------
    >>> prod(np.array([[1.0, 2.0], [3.0, 4.0]]), axis=0)
    array([3., 8.])
    """
    return reduced(PRODUCT, x, reduced_axes(x.shape, axis, keepdims), None, out)[0]


@backward_of(prod, "x")
def prod_backward(
    grad: Floats, x: Floats, axis: Ints | None = None, keepdims: Flag = False, *, out: Out = None
) -> Array:
    """The gradient of `prod`.

    A product is linear in each factor, with the product of the others as its slope::

        dx[i] = grad * prod(x[k] for k != i)

    Zeros and infinities are counted and not multiplied in, so nothing is divided by them.

    Examples
    --------
    >>> prod_backward(1.0, np.array([0.0, 2.0, 3.0]))
    array([6., 0., 0.])
    """
    axes = reduced_axes(x.shape, axis, keepdims)
    upstream, dx, mantissa = aligned(grad, axes), result(out, x.shape, x), empty(axes.kept, x)
    exponent, zeros, infinities = reduce(FACTORS, x, axes.kept, mantissa, None)
    map_elements(product_gradient, x.shape, (x, upstream, mantissa, exponent, zeros, infinities), (), (dx,))
    return dx


@op
def cumprod(x: Floats, axis: int = -1, *, out: Out = None) -> Array:
    """The running product along `axis`: ``y[i] = x[0] * ... * x[i]``.

    As in `prod`, one result that overflows or underflows does not spoil those after it.

    Examples
    --------
    >>> cumprod(np.array([2.0, 3.0, 4.0]))
    array([ 2.,  6., 24.])
    """
    lines, y = around_axis(x.shape, axis), result(out, x.shape, x)
    scan(RUNNING_PRODUCT, lines, (x,), (y,))
    return y


@backward_of(cumprod, "x")
def cumprod_backward(grad: Floats, x: Floats, axis: int = -1, *, out: Out = None) -> Array:
    """The gradient of `cumprod`.

    ``x[i]`` is a factor of every product from ``i`` on. The factors before it are common to them all,
    and those after it nest as in Horner's rule::

        dx[i] = y[i - 1] * s[i],  s[i] = grad[i] + x[i + 1] * s[i + 1]

    Nothing is divided, so this holds at zeros.

    Examples
    --------
    >>> cumprod_backward(np.ones(3), np.array([2.0, 0.0, 3.0]))
    array([1., 8., 0.])
    """
    lines = around_axis(x.shape, axis)
    check_shape("grad", grad, x.shape)
    dx, mantissa, exponent = result(out, x.shape, x), empty(x.shape, x), empty(x.shape, x)
    scan(EARLIER_PRODUCT, lines, (x,), (mantissa, exponent))
    scan(RUNNING_PRODUCT_GRADIENT, lines, (x, grad, mantissa, exponent), (dx,))
    return dx
