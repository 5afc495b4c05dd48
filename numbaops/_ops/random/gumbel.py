"""A differentiable sample of a categorical distribution."""

import math

from ..._algorithms.elementwise import map_same_shape
from ..._algorithms.items import each
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Seed,
    around_axis,
    backends,
    backward_of,
    check_shape,
    empty,
    fail,
    fill,
    inline,
    op,
    result,
)
from ..._lang import Stream, like, stream, times
from ..reductions import argmax
from ..softmax import softmax, softmax_backward
from .formulas import gumbels, perturbed

__all__ = ["gumbel_softmax", "gumbel_softmax_backward"]

device = backends(__name__)


@inline
def _scores(logits: Array, source: Stream, tau: float, axis: int) -> Array:
    """They have the shape ``(outer, classes, inner)``."""
    if not 1e-30 < tau < 1e30:
        fail(ValueError, "tau is {}, but must lie between 1e-30 and 1e30", tau)
    scores = empty(around_axis(logits.shape, axis), logits)
    device(logits).map_noise(gumbels, perturbed, source, logits, None, (1 / tau,), scores)
    return scores


@inline
def _mark(line: int, scores: Array, winners: Array, y: Array) -> None:
    outer, inner = line // y.shape[2], line % y.shape[2]
    best = scores[outer, winners[outer, inner], inner]
    if best > like(-math.inf, y):
        y[outer, winners[outer, inner], inner] = like(1.0, y)
    elif best != best:
        y[outer, winners[outer, inner], inner] = best


@op
def gumbel_softmax(
    logits: Floats,
    seed: Seed,
    offset: Seed = 0,
    tau: float = 1.0,
    hard: bool = False,
    axis: int = -1,
    *,
    out: Out = None,
) -> Array:
    """The softmax of `logits` with Gumbel noise, whose largest entry is a sample of their distribution.

    ::

        y = softmax((logits - log(-log(u))) / tau)

    `u` is `uniform` in float64, plus half of its step. With `hard` the result is that sample, one-hot,
    and the gradient is still that of the softmax. A line that is all ``-inf`` gives zeros.

    Examples
    --------
    >>> gumbel_softmax([-np.inf, 0.0, -np.inf], seed=0, hard=True)
    array([0., 1., 0.])
    """
    y = result(out, logits.shape, logits)
    scores = _scores(logits, stream(seed, offset), tau, axis)
    if not hard:
        softmax(scores, 1, out=y.reshape(scores.shape))
    elif y.size:
        winners = argmax(scores, 1)
        fill(y, 0.0)
        each(_mark, winners.size, 16, (scores, winners, y.reshape(scores.shape)))
    return y


@backward_of(gumbel_softmax, "logits")
def gumbel_softmax_backward(
    grad: Floats,
    logits: Floats,
    seed: Seed,
    offset: Seed = 0,
    tau: float = 1.0,
    hard: bool = False,
    axis: int = -1,
    *,
    out: Out = None,
) -> Array:
    """The gradient of `gumbel_softmax`, which draws the noise again.

    The noise is a constant, so this is `softmax_backward`, with the soft `y`::

        dlogits = y * (grad - sum(grad * y)) / tau
    """
    check_shape("grad", grad, logits.shape)
    dlogits = result(out, logits.shape, logits)
    scores = _scores(logits, stream(seed, offset), tau, axis)
    map_same_shape(times, (softmax_backward(grad.reshape(scores.shape), scores, 1),), (1 / tau,), (dlogits,))
    return dlogits
