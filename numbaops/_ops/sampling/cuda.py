"""Sampling on a GPU. A warp takes a row."""

from ..._algorithms.rows import Row
from ..._lang import Array, Number, Stream
from ..._runtime import empty
from ..._runtime.cuda import cuda, lane_id, lane_range, launch_warps, warp_max, warp_range, warp_sum
from .rows import Filters, sample_row


@cuda.jit(device=True)
def _ordering_sum(value: Number) -> Number:
    """A shuffle alone does not order the lanes' accesses to memory."""
    cuda.syncwarp()
    return warp_sum(value)


@cuda.jit
def _sample(logits: Array, weights: Array, filters: Filters, source: Stream, drawn: Array) -> None:
    row = Row(lane_range, _ordering_sum, warp_max, logits.dtype.type(0))
    for i in warp_range(len(logits)):
        found = sample_row(row, logits[i], weights[i], filters, source, i)
        if lane_id() == 0:
            drawn[i] = found


def sample(logits: Array, filters: Filters, source: Stream, drawn: Array) -> None:
    launch_warps(_sample, len(logits), logits, empty(logits.shape, logits), filters, source, drawn)
