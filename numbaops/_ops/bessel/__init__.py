"""Modified Bessel functions of the first kind, in forms that neither overflow nor underflow."""

from ..._algorithms.indices import check_non_negative
from ..._dispatch.front import Array, Floats, Out, backward_of, check_shape, fail, inline, op, result
from ..._lang import Formula
from .._shared.bessel import map_bessel, ratio
from .formulas import log_scaled, log_scaled_slope, ratio_slope

__all__ = ["bessel_ratio", "bessel_ratio_backward", "log_bessel_ive", "log_bessel_ive_backward"]


@inline
def _mapped(quantity: Formula, grad: Array | None, order: float, x: Array, out: Array) -> Array:
    if not 0 <= order <= 1e100:
        fail(ValueError, "order is {}, but must lie between 0 and 1e100", order)
    check_shape("grad", grad, x.shape)
    check_non_negative("x", x)
    y = result(out, x.shape, x)
    map_bessel(quantity, order, x, grad, y, 0.0)
    return y


@op(elementwise=True)
def log_bessel_ive(order: float, x: Floats, *, out: Out = None) -> Array:
    """The logarithm of the exponentially scaled Bessel function, for ``x >= 0``.

    ::

        y = log(I_v(x)) - x,  v = order

    It is computed in float64, and stays accurate where ``I_v(x) exp(-x)`` itself underflows.

    Examples
    --------
    >>> round(float(log_bessel_ive(511, 10.0)), 9)
    -1867.350547946
    """
    return _mapped(log_scaled, None, order, x, out)


@backward_of(log_bessel_ive, "x")
def log_bessel_ive_backward(grad: Floats, order: float, x: Floats, *, out: Out = None) -> Array:
    """The gradient of `log_bessel_ive`.

    Since ``I_v' = I_(v+1) + (v / x) I_v``, with R the `bessel_ratio`::

        dx = grad * (v / x - (1 - R))
    """
    return _mapped(log_scaled_slope, grad, order, x, out)


@op(elementwise=True)
def bessel_ratio(order: float, x: Floats, *, out: Out = None) -> Array:
    """The ratio of Bessel functions of neighbouring orders, for ``x >= 0``. It rises from 0 to 1.

    ::

        R = I_(v+1)(x) / I_v(x),  v = order

    Examples
    --------
    >>> bessel_ratio(0.5, [0.0, 100.0])
    array([0.  , 0.99])
    """
    return _mapped(ratio, None, order, x, out)


@backward_of(bessel_ratio, "x")
def bessel_ratio_backward(grad: Floats, order: float, x: Floats, *, out: Out = None) -> Array:
    """The gradient of `bessel_ratio`.

    Since ``I_v' = I_(v+1) + (v / x) I_v`` and ``I_(v+1)' = I_v - ((v + 1) / x) I_(v+1)``::

        dx = grad * (1 - R² - (2v + 1) R / x)

    Those terms cancel for a large x, so the kernel differentiates its own expansion of R.
    """
    return _mapped(ratio_slope, grad, order, x, out)
