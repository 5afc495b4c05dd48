"""The entropies of distributions that are given by logits, in nats."""

from ..._algorithms.elementwise import mapped, mapped_backward
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    around_axis,
    backends,
    backward_of,
    check_shape,
    op,
    result,
    without_axes,
)
from .formulas import bernoulli, bernoulli_gradient

__all__ = [
    "bernoulli_entropy",
    "bernoulli_entropy_backward",
    "categorical_entropy",
    "categorical_entropy_backward",
]

device = backends(__name__)


@op
def categorical_entropy(logits: Floats, axis: int = -1, *, out: Out = None) -> Array:
    """The entropy of ``p = softmax(logits, axis)``. The result lacks that axis.

    ::

        H = -sum(p * log(p)) = log(sum(exp(z))) - sum(p * z),  z = logits - max(logits)

    A logit of ``-inf`` adds nothing, and a line of them gives 0.

    Examples
    --------
    >>> categorical_entropy([[0.0, 0.0], [0.0, -np.inf]])
    array([0.69314718, 0.        ])
    """
    entropy = result(out, without_axes(logits.shape, (axis,), "axis"), logits)
    device(logits).categorical(logits.reshape(around_axis(logits.shape, axis)), entropy, None, None)
    return entropy


@backward_of(categorical_entropy, "logits")
def categorical_entropy_backward(grad: Floats, logits: Floats, axis: int = -1, *, out: Out = None) -> Array:
    """The gradient of `categorical_entropy`.

    Since ``dp_i/dz_j = p_i (δ_ij - p_j)``::

        dlogits = -grad * p * (log(p) + H) = grad * p * (sum(p * z) - z)
    """
    check_shape("grad", grad, without_axes(logits.shape, (axis,), "axis"))
    dlogits, lines = result(out, logits.shape, logits), around_axis(logits.shape, axis)
    device(logits).categorical(logits.reshape(lines), None, grad, dlogits.reshape(lines))
    return dlogits


@op(elementwise=True)
def bernoulli_entropy(logits: Floats, *, out: Out = None) -> Array:
    """The entropy of a coin that lands heads with probability ``p = sigmoid(logits)``.

    ::

        H = -p log(p) - (1 - p) log(1 - p) = softplus(-a) + a * sigmoid(-a),  a = |logits|

    Examples
    --------
    >>> bernoulli_entropy([0.0, np.inf])
    array([0.69314718, 0.        ])
    """
    return mapped(bernoulli, logits, (), out)


@backward_of(bernoulli_entropy, "logits")
def bernoulli_entropy_backward(grad: Floats, logits: Floats, *, out: Out = None) -> Array:
    """The gradient of `bernoulli_entropy`.

    Since ``dH/dp = -logits`` and ``dp/dlogits = p (1 - p)``::

        dlogits = -grad * logits * p * (1 - p)
    """
    return mapped_backward(bernoulli_gradient, grad, logits, (), out)
