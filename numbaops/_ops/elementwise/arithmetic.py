"""Functions of two arrays, which broadcast without being copied. Each gradient has its input's shape."""

from ..._algorithms.elementwise import map_elements
from ..._dispatch.front import (
    Array,
    Floats,
    Mask,
    Out,
    Shape,
    backward_of,
    broadcast_shape,
    check_shape,
    gradient,
    inline,
    op,
    result,
    several,
)
from ..._lang import (
    Number,
    arctan2_gradients,
    formula,
    hypot_gradients,
    logaddexp_gradients,
    maths,
    maximum_gradients,
    power_gradients,
    select,
    xlogy_gradients,
)
from .define import builtin, builtin_backward

__all__ = [
    "add",
    "add_backward",
    "arctan2",
    "arctan2_backward",
    "divide",
    "divide_backward",
    "hypot",
    "hypot_backward",
    "logaddexp",
    "logaddexp_backward",
    "maximum",
    "maximum_backward",
    "minimum",
    "minimum_backward",
    "multiply",
    "multiply_backward",
    "power",
    "power_backward",
    "remainder",
    "remainder_backward",
    "subtract",
    "subtract_backward",
    "where",
    "where_backward",
    "xlogy",
    "xlogy_backward",
]

Gradients = tuple[Number, Number]


@builtin
def add(a: Number, b: Number) -> Number:
    """``a + b``.

    Examples
    --------
    >>> add([1.0, 2.0], 10)
    array([11., 12.])
    """
    return a + b


@builtin_backward(add)
def add_backward(grad: Number, a: Number, b: Number) -> Gradients:
    """The gradients of `add`: ``da = grad,  db = grad``."""
    return grad, grad


@builtin
def subtract(a: Number, b: Number) -> Number:
    """``a - b``.

    Examples
    --------
    >>> subtract([1.0, 2.0], 10)
    array([-9., -8.])
    """
    return a - b


@builtin_backward(subtract)
def subtract_backward(grad: Number, a: Number, b: Number) -> Gradients:
    """The gradients of `subtract`: ``da = grad,  db = -grad``."""
    return grad, -grad


@builtin
def multiply(a: Number, b: Number) -> Number:
    """``a * b``.

    Examples
    --------
    >>> multiply([1.0, 2.0], 10)
    array([10., 20.])
    """
    return a * b


@builtin_backward(multiply)
def multiply_backward(grad: Number, a: Number, b: Number) -> Gradients:
    """The gradients of `multiply`: ``da = grad * b,  db = grad * a``."""
    return grad * b, grad * a


@builtin
def divide(a: Number, b: Number) -> Number:
    """``a / b``.

    Examples
    --------
    >>> divide([1.0, 2.0], 10)
    array([0.1, 0.2])
    """
    return a / b


@builtin_backward(divide)
def divide_backward(grad: Number, a: Number, b: Number) -> Gradients:
    """The gradients of `divide`: ``da = grad / b,  db = -(grad / b) (a / b)``.

    The second form keeps ``b²`` from overflowing.
    """
    return grad / b, -(grad / b) * (a / b)


@builtin
def power(a: Number, b: Number) -> Number:
    """``a ** b``, with NumPy's special cases.

    Examples
    --------
    >>> power([-2.0, 3.0], 2)
    array([4., 9.])
    """
    return maths.power(a, b)


@builtin_backward(power)
def power_backward(grad: Number, a: Number, b: Number) -> Gradients:
    """The gradients of `power`: ``da = grad * b a^(b - 1),  db = grad * a^b log(a)``.

    `da` is 0 where `b` is 0, and `db` is 0 where `a` is 0 and `b` is not negative: the limits, not NaN.
    """
    return power_gradients(grad, a, b)


@builtin
def maximum(a: Number, b: Number) -> Number:
    """The larger of `a` and `b`, or NaN if either is NaN.

    Examples
    --------
    >>> maximum([1.0, 5.0], 3)
    array([3., 5.])
    """
    return maths.maximum(a, b)


@builtin_backward(maximum)
def maximum_backward(grad: Number, a: Number, b: Number) -> Gradients:
    """The gradients of `maximum`: ``da = grad if a > b,  db = grad if b > a``.

    A tie gives half to each.
    """
    return maximum_gradients(grad, a, b)


@builtin
def minimum(a: Number, b: Number) -> Number:
    """The smaller of `a` and `b`, or NaN if either is NaN.

    Examples
    --------
    >>> minimum([1.0, 5.0], 3)
    array([1., 3.])
    """
    return maths.minimum(a, b)


@builtin_backward(minimum)
def minimum_backward(grad: Number, a: Number, b: Number) -> Gradients:
    """The gradients of `minimum`: ``da = grad if a < b,  db = grad if b < a``.

    A tie gives half to each.
    """
    return maximum_gradients(grad, b, a)


@builtin
def logaddexp(a: Number, b: Number) -> Number:
    """``log(exp(a) + exp(b))``, without overflow.

    Examples
    --------
    >>> logaddexp([1000.0], -np.inf)
    array([1000.])
    """
    return maths.logaddexp(a, b)


@builtin_backward(logaddexp)
def logaddexp_backward(grad: Number, a: Number, b: Number) -> Gradients:
    """The gradients of `logaddexp`: ``da = grad * σ(a - b),  db = grad * σ(b - a)``.

    Both are 0 where both inputs are ``-inf``, as in `logsumexp`.
    """
    return logaddexp_gradients(grad, a, b)


@builtin
def arctan2(a: Number, b: Number) -> Number:
    """The angle of the point with ordinate `a` and abscissa `b`, in [-π, π].

    Examples
    --------
    >>> arctan2([1.0, 0.0], -1) / np.pi
    array([0.75, 1.  ])
    """
    return maths.arctan2(a, b)


@builtin_backward(arctan2)
def arctan2_backward(grad: Number, a: Number, b: Number) -> Gradients:
    """The gradients of `arctan2`: ``da = grad * b / (a² + b²),  db = -grad * a / (a² + b²)``.

    They are those of ``arctan(a / b)``, from which it differs by a multiple of π. Both are 0 at the origin
    and at infinity. The squares are scaled, so that they neither overflow nor underflow.
    """
    return arctan2_gradients(grad, a, b)


@builtin
def hypot(a: Number, b: Number) -> Number:
    """``√(a² + b²)``, without overflow or underflow.

    Examples
    --------
    >>> hypot([3.0, 0.0], 4)
    array([5., 4.])
    """
    return maths.hypot(a, b)


@builtin_backward(hypot)
def hypot_backward(grad: Number, a: Number, b: Number) -> Gradients:
    """The gradients of `hypot`: ``da = grad * a / y,  db = grad * b / y``.

    They follow from ``y² = a² + b²``, and stay right where `y` overflows. Both are 0 at the origin, as in
    `norm`.
    """
    return hypot_gradients(grad, a, b)


@builtin
def xlogy(a: Number, b: Number) -> Number:
    """``a log(b)``, which is 0 where `a` is 0, unless `b` is NaN.

    Examples
    --------
    >>> xlogy([0.0, 2.0], [0.0, np.e])
    array([0., 2.])
    """
    return maths.xlogy(a, b)


@builtin_backward(xlogy)
def xlogy_backward(grad: Number, a: Number, b: Number) -> Gradients:
    """The gradients of `xlogy`: ``da = grad * log(b),  db = grad * a / b``.

    Both are 0 where `a` is 0 and `b` is not positive, so that an impossible event adds nothing.
    """
    return xlogy_gradients(grad, a, b)


@builtin
def remainder(a: Number, b: Number) -> Number:
    """``a - b floor(a / b)``, which has the sign of `b`, as Python's ``%`` does.

    Examples
    --------
    >>> remainder([5.0, -5.0], 3)
    array([2., 1.])
    """
    return maths.remainder(a, b)


@builtin_backward(remainder)
def remainder_backward(grad: Number, a: Number, b: Number) -> Gradients:
    """The gradients of `remainder`: ``da = grad,  db = -grad * floor(a / b)``.

    The rounded quotient is constant between the jumps.
    """
    return grad, -grad * maths.floor_divide(a, b)


@inline
def _where_shape(condition: Array, a: Array, b: Array) -> Shape:
    return broadcast_shape(
        condition.shape, broadcast_shape(a.shape, b.shape, "a and b"), "condition and the values"
    )


@formula
def _where(a: Number, b: Number, condition: Number) -> Number:
    return select(condition, a, b)


@op(elementwise=True, formula=select)
def where(condition: Mask, a: Floats, b: Floats, *, out: Out = None) -> Array:
    """`a` where `condition` holds, else `b`.

    Examples
    --------
    >>> where([True, False], [1.0, 2.0], 0)
    array([1., 0.])
    """
    y = result(out, _where_shape(condition, a, b), a)
    map_elements(_where, y.shape, (a, b, condition), (), (y,))
    return y


def _routed(grad: Number, condition: Number, *values: Number) -> Gradients:
    return select(condition, grad, 0.0), select(condition, 0.0, grad)


_where_backward = formula(_routed)


@backward_of(where, "a", "b", skips=True, formula=_routed)
def where_backward(
    grad: Floats, condition: Mask, a: Floats, b: Floats, *, out: Out = None
) -> tuple[Array, Array]:
    """The gradients of `where`: ``da = grad if condition else 0``, and `db` the rest."""
    check_shape("grad", grad, _where_shape(condition, a, b))
    out_a, out_b = several(out, 2)
    gradients = gradient(out_a, a), gradient(out_b, b)
    map_elements(_where_backward, grad.shape, (grad, condition), (), gradients)
    return gradients
