"""Hard example mining."""

import numpy as np

from ..._algorithms.items import each, flagged
from ..._dispatch.front import (
    Floats,
    Indices,
    Out,
    check_at_least_zero,
    check_rank,
    empty,
    op,
)
from . import items
from .ranking import best_first, delivered

__all__ = ["hardest_examples"]


@op
def hardest_examples(losses: Floats, k: int, *, out: Out = None) -> Indices:
    """Online hard example mining: the indices of up to `k` largest losses, largest first.

    NaN is left out, so it can mark what must not be chosen. Of equal losses the first comes first.

    Examples
    --------
    >>> hardest_examples([0.5, np.nan, 2.0, 0.1], 2)
    array([2, 0])
    """
    check_rank("losses", losses, 1, "(N,)")
    check_at_least_zero("k", k)
    counted = empty(losses.shape, losses, np.bool_)
    each(items.mark_number, losses.size, 2, (losses, counted))
    return delivered(flagged(counted, best_first(losses))[:k], out)
