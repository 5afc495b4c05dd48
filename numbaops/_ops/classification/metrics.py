"""Top-k accuracy."""

from ..._algorithms.indices import check_indices
from ..._dispatch.front import (
    Array,
    Floats,
    Indices,
    Out,
    backends,
    check_shape,
    empty,
    fail,
    op,
    result,
)
from .checks import layout
from .formulas import COUNT

__all__ = ["accuracy"]

device = backends(__name__)


@op
def accuracy(
    scores: Floats, target: Indices, k: int = 1, ignore_index: int = -100, *, out: Out = None
) -> Array:
    """The share of positions whose `target` is among the `k` best `scores`, ``(C,)`` or ``(N, C, ...)``.

    Of equal scores the first is the better. A NaN outranks the target, and a target that scores
    NaN is wrong. Targets that equal `ignore_index` are left out; with none left, the result is 0.

    Examples
    --------
    >>> accuracy([[0.1, 0.9], [0.8, 0.2]], [1, 1])
    np.float64(0.5)
    """
    lines, terms, positions = layout("scores", scores.shape)
    check_shape("target", target, terms)
    if not 1 <= k <= lines[1]:
        fail(ValueError, "k is {}, but must be from 1 to the number of classes, {}", k, lines[1])
    check_indices("target", target, 0, lines[1], ignore_index)
    share, table = result(out, (), scores), empty((COUNT + 1, positions), scores)
    device(scores).rank(scores.reshape(lines), target, k, ignore_index, table)
    device(scores).reduce_terms(table, True, share)
    return share
