"""Hard example mining."""

from ..._algorithms.items import first_in_order, first_where
from ..._dispatch.front import (
    Floats,
    Indices,
    Out,
    check_at_least_zero,
    check_rank,
    op,
)
from . import items
from .ranking import delivered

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
    order = first_in_order(losses, k, True)
    return delivered(order[: first_where(items.picks_nan, order.size, (losses, order))], out)
