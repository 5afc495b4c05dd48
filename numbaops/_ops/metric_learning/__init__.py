"""Losses that learn an embedding.

Both score every row against every candidate with one matrix product, and then set each row's own
candidate against the log-sum-exp of its *rivals*, the others.
"""

import math

from ..._algorithms.elementwise import map_elements
from ..._algorithms.gemm import matrix_product
from ..._algorithms.indices import check_indices
from ..._dispatch.front import (
    Array,
    Floats,
    Indices,
    Out,
    backends,
    backward_of,
    check_rank,
    check_shape,
    empty,
    fail,
    full,
    inline,
    op,
    result,
    several,
)
from ..normalization import normalize, normalize_backward
from ..reductions import logsumexp
from ..softmax import softmax
from .formulas import (
    angular_gradients,
    angular_slope,
    angular_term,
    nca_term,
    negative_square,
    pair_terms,
    rival_slope,
)

__all__ = ["angular_loss", "angular_loss_backward", "proxy_nca_loss", "proxy_nca_loss_backward"]

device = backends(__name__)


@inline
def _exchanged(scores: Array, labels: Array | None, value: float) -> Array:
    """Put `value` in each row's labelled column, or on the diagonal, and give what was there."""
    values = full((scores.shape[0], 1), value, scores)
    device(scores).exchange(scores, labels, values)
    return values


@inline
def _proxy_scores(x: Array, proxies: Array, labels: Array) -> tuple[Array, Array, Array]:
    """The unit proxies, and ``‖x‖² - d`` for the rivals and for the labels."""
    check_rank("x", x, 2, "(N, D)")
    check_rank("proxies", proxies, 2, "(C, D)")
    classes = proxies.shape[0]
    check_shape("proxies", proxies, (classes, x.shape[1]))
    check_shape("labels", labels, (x.shape[0],))
    if classes < 2:
        fail(ValueError, "proxies has shape {}, but the loss needs at least two classes", proxies.shape)
    check_indices("labels", labels, 0, classes)
    units, bias, scores = normalize(proxies, 1, 0.0), empty((classes, 1), x), empty((x.shape[0], classes), x)
    map_elements(negative_square, units.shape, (units,), (), (bias,))  # -1, but for a zero proxy
    matrix_product(x, units.T, scores, 2.0, 0.0, bias.reshape((classes,)))
    return units, scores, _exchanged(scores, labels, -math.inf)


@op
def proxy_nca_loss(x: Floats, proxies: Floats, labels: Indices, *, out: Out = None) -> Array:
    """Draw each point of `x`, ``(N, D)``, to the proxy of its class, and away from the others.

    The ``(C, D)`` proxies are scaled to unit length. With `d` a point's squared distances to them::

        loss = mean(d[label] + logsumexp(-d[other classes]))

    The ``‖x‖²`` in every distance cancels, so it is never computed.

    Examples
    --------
    >>> proxy_nca_loss([[1.0, 0.0]], [[2.0, 0.0], [0.0, 2.0]], [0])
    np.float64(-2.0)
    """
    _, rivals, own = _proxy_scores(x, proxies, labels)
    loss, scale = result(out, (), x), 1.0 / max(x.shape[0], 1)
    map_elements(nca_term, own.shape, (logsumexp(rivals, 1).reshape(own.shape), own), (scale,), (loss,))
    return loss


@backward_of(proxy_nca_loss, "x", "proxies")
def proxy_nca_loss_backward(
    grad: Floats, x: Floats, proxies: Floats, labels: Indices, *, out: Out = None
) -> tuple[Array, Array]:
    """The gradients of `proxy_nca_loss`.

    With the unit proxies `u`, a score is ``2 x·u - 1``. Its slope `s` is ``-grad / N`` for the
    label, and ``grad / N`` times the softmax over the other classes for those::

        dx = 2 s @ u,  dproxies = normalize_backward(2 sᵀ @ x, proxies)
    """
    units, rivals, _ = _proxy_scores(x, proxies, labels)
    check_shape("grad", grad, ())
    out_x, out_proxies = several(out, 2)
    dx, dproxies, dunits = (
        result(out_x, x.shape, x),
        result(out_proxies, units.shape, x),
        empty(units.shape, x),
    )
    slopes = softmax(rivals, 1)
    _exchanged(slopes, labels, -1.0)
    map_elements(rival_slope, slopes.shape, (slopes, grad), (2.0 / max(x.shape[0], 1),), (slopes,))
    matrix_product(slopes, units, dx)
    matrix_product(slopes.T, x, dunits)
    normalize_backward(dunits, proxies, 1, 0.0, out=dproxies)
    return dx, dproxies


@inline
def _angular_scores(anchors: Array, positives: Array, alpha: float) -> tuple[float, Array, Array, Array]:
    """`t`, ``a + p``, and the two terms of `f`: the rivals' and each pair's own."""
    check_rank("anchors", anchors, 2, "(N, D)")
    check_shape("positives", positives, anchors.shape)
    if not 0 <= alpha < 90:
        fail(ValueError, "alpha is {}, but must be an angle of at least 0 and under 90 degrees", alpha)
    n, t = anchors.shape[0], math.tan(math.radians(alpha)) ** 2
    sums, own, scores = empty(anchors.shape, anchors), empty((n, 1), anchors), empty((n, n), anchors)
    map_elements(pair_terms, anchors.shape, (anchors, positives), (2 * (1 + t),), (sums, own))
    matrix_product(sums, positives.T, scores, 4 * t)
    _exchanged(scores, None, -math.inf)
    return t, sums, scores, own


@op
def angular_loss(anchors: Floats, positives: Floats, alpha: float = 45.0, *, out: Out = None) -> Array:
    """The angular loss of ``(N, D)`` pairs, where the other pairs' positives serve as negatives.

    With ``t = tan²(alpha)`` for `alpha` in degrees::

        f[i, j] = 4t (a_i + p_i)·p_j - 2(1 + t) a_i·p_i,  f[i, i] = 0
        loss = mean(logsumexp(f, axis=1))

    Each row is computed as the softplus of its rivals' log-sum-exp, which keeps a tiny loss.

    Examples
    --------
    >>> angular_loss(np.eye(2), np.eye(2)).round(4)
    np.float64(0.0181)
    """
    _, _, rivals, own = _angular_scores(anchors, positives, alpha)
    loss, scale = result(out, (), anchors), 1.0 / max(anchors.shape[0], 1)
    map_elements(angular_term, own.shape, (logsumexp(rivals, 1).reshape(own.shape), own), (scale,), (loss,))
    return loss


@backward_of(angular_loss, "anchors", "positives")
def angular_loss_backward(
    grad: Floats, anchors: Floats, positives: Floats, alpha: float = 45.0, *, out: Out = None
) -> tuple[Array, Array]:
    """The gradients of `angular_loss`.

    Off the diagonal, the slope of `f` is ``s = grad / N * softmax(f, axis=1)``. With ``r = sum(s, axis=1)``::

        danchors   = 4t s @ p - 2(1 + t) r p
        dpositives = 4t s @ p - 2(1 + t) r a + 4t sᵀ @ (a + p)
    """
    t, sums, rivals, own = _angular_scores(anchors, positives, alpha)
    check_shape("grad", grad, ())
    out_anchors, out_positives = several(out, 2)
    shape = anchors.shape
    gradients = result(out_anchors, shape, anchors), result(out_positives, shape, anchors)
    row_slopes, slopes, dsums = (
        logsumexp(rivals, 1).reshape(own.shape),
        softmax(rivals, 1),
        empty(shape, anchors),
    )
    map_elements(angular_slope, own.shape, (row_slopes, own, grad), (1.0 / max(shape[0], 1),), (row_slopes,))
    map_elements(rival_slope, slopes.shape, (slopes, row_slopes), (4 * t,), (slopes,))
    matrix_product(slopes, positives, dsums)
    map_elements(angular_gradients, shape, (anchors, positives, dsums, row_slopes), (2 * (1 + t),), gradients)
    matrix_product(slopes.T, sums, gradients[1], 1.0, 1.0)
    return gradients
