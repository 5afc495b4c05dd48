"""The neural cache: a model's recent hidden states vote for the words that followed them."""

import math

from ..._algorithms.gemm import matrix_product
from ..._algorithms.indices import check_indices
from ..._dispatch.front import (
    Array,
    Floats,
    Indices,
    Out,
    backends,
    check_at_least_zero,
    check_fraction,
    check_rank,
    check_shape,
    copy,
    empty,
    fail,
    inline,
    op,
    result,
)

device = backends(__name__)

BLOCK_ROWS = 128  # a block's product covers `window` + this many positions, of which a row uses `window`


@inline
def _joined(past: Array | None, present: Array, window: int) -> Array:
    """The last `window` entries of `past`, and then `present`."""
    if past is None:
        return present
    kept = min(window, len(past))
    joined = empty((kept + len(present),) + present.shape[1:], present)
    copy(past[len(past) - kept :], joined[:kept])
    copy(present, joined[kept:])
    return joined


@inline
def _check_past(past_hidden: Array | None, past_target: Array | None, features: int, classes: int) -> None:
    if (past_hidden is None) != (past_target is None):
        fail(ValueError, "past_hidden and past_target must be given together")
    if past_target is not None:
        check_rank("past_target", past_target, 1, "(P,)")
        check_shape("past_hidden", past_hidden, (past_target.size, features))
        check_indices("past_target", past_target, 0, classes)


@op
def neural_cache_nll(
    logits: Floats,
    hidden: Floats,
    target: Indices,
    past_hidden: Floats | None = None,
    past_target: Indices | None = None,
    window: int = 500,
    theta: float = 0.3,
    mix: float = 0.1,
    *,
    out: Out = None,
) -> Array:
    """The loss of each token of one stream, under a model that is mixed with a cache of its past.

    ::

        loss[t] = -log((1 - mix) * softmax(logits[t])[target[t]] + mix * p_cache[t])
        p_cache[t] = sum(softmax(theta * h[j] @ h[t] over j)[target[j] == target[t]])

    where ``j`` runs over up to `window` earlier positions. `past_hidden` and `past_target` hold those
    before this call's, oldest first. With no earlier position, the loss is the model's own.
    `logits` is ``(T, V)`` and `hidden` is ``(T, features)``.

    Examples
    --------
    >>> np.exp(-neural_cache_nll(np.zeros((3, 2)), np.ones((3, 1)), [1, 1, 0], mix=0.5))
    array([0.5 , 0.75, 0.25])
    """
    check_rank("logits", logits, 2, "(T, V)")
    check_rank("hidden", hidden, 2, "(T, features)")
    (steps, classes), features = logits.shape, hidden.shape[1]
    check_shape("hidden", hidden, (steps, features))
    check_shape("target", target, (steps,))
    check_at_least_zero("window", window)
    check_fraction("mix", mix)
    if not math.isfinite(theta):
        fail(ValueError, "theta is {}, but must be finite", theta)
    check_indices("target", target, 0, classes)
    _check_past(past_hidden, past_target, features, classes)
    loss = result(out, (steps,), logits)

    keys, words = _joined(past_hidden, hidden, window), _joined(past_target, target, window)
    reach, before = min(window, words.size), words.size - steps
    memory = empty((min(BLOCK_ROWS, steps) * (BLOCK_ROWS + reach),), logits)
    for top in range(0, steps, BLOCK_ROWS):
        end = min(top + BLOCK_ROWS, steps)
        first, last = max(before + top - reach, 0), before + end
        scores = memory[: (end - top) * (last - first)].reshape(end - top, last - first)
        matrix_product(hidden[top:end], keys[first:last].T, scores, theta)
        device(loss).score_with_cache(logits[top:end], scores, words[first:last], reach, mix, loss[top:end])
    return loss
