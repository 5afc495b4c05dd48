"""A mixture of softmaxes."""

from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Saved,
    Shape,
    backends,
    backward_of,
    check_rank,
    check_saved,
    check_shape,
    empty,
    forward_of,
    inline,
    op,
    result,
    saved_parts,
    several,
)

device = backends(__name__)


@inline
def _shapes(logits: Array, prior_logits: Array) -> tuple[Shape, Shape]:
    """Of the result, and of the normalizers: a pair for each component, and then the prior's."""
    check_rank("logits", logits, 3, "(N, K, V)")
    rows, components, classes = logits.shape
    check_shape("prior_logits", prior_logits, (rows, components))
    return (rows, classes), (rows, components + 1, 2)


@op(saves=True)
def mixture_log_softmax(logits: Floats, prior_logits: Floats, *, out: Out = None) -> tuple[Array, Saved]:
    """The log-probabilities ``(N, V)`` of a mixture of the K softmaxes of `logits`, ``(N, K, V)``.

    ::

        y[v] = logsumexp(a[:, v]),  a[k, v] = log_softmax(prior_logits)[k] + log_softmax(logits[k])[v]

    No probability is formed, so a tiny one keeps its logarithm. For one near 1, ``y`` is ``log1p`` of
    minus what the components leave to the other classes.

    Examples
    --------
    >>> np.exp(mixture_log_softmax(np.log([[[0.5, 0.5], [0.9, 0.1]]]), [[0.0, 0.0]]))
    array([[0.7, 0.3]])
    """
    shape, pairs = _shapes(logits, prior_logits)
    y, normalizers = result(out, shape, logits), empty(pairs, logits)
    device(y).mix(logits, prior_logits, normalizers, y)
    return y, (y, normalizers)


@backward_of(mixture_log_softmax, "logits", "prior_logits")
def mixture_log_softmax_backward(
    grad: Floats, logits: Floats, prior_logits: Floats, *, saved: Saved = None, out: Out = None
) -> tuple[Array, Array]:
    """The gradients of `mixture_log_softmax`.

    Since ``dy[v]/da[k, v] = exp(a[k, v] - y[v])``, and each log-softmax takes back its sum::

        da = grad * exp(a - y),  s[k] = sum(da[k])
        dlogits[k] = da[k] - softmax(logits[k]) * s[k]
        dprior_logits = s - softmax(prior_logits) * sum(s)

    Where a class or a component dominates, these differences are rearranged so that they do not cancel.
    A class that no component can give passes on no gradient.
    """
    shape, pairs = _shapes(logits, prior_logits)
    check_shape("grad", grad, shape)
    out_logits, out_prior = several(out, 2)
    dlogits, dprior = result(out_logits, logits.shape, logits), result(out_prior, prior_logits.shape, logits)
    if saved is None:
        y, normalizers = empty(shape, logits), empty(pairs, logits)
        device(y).mix(logits, prior_logits, normalizers, y)
    else:
        y, normalizers = saved_parts(saved, 2)
        check_saved(y, shape, logits)
        check_saved(normalizers, pairs, logits)
    device(y).mix_backward(grad, logits, prior_logits, normalizers, y, dlogits, dprior)
    return dlogits, dprior


mixture_log_softmax_forward = forward_of(mixture_log_softmax)
