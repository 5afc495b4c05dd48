"""Sampling on the CPU. An item is a row."""

from ..._algorithms.rows.cpu import row_of_lanes
from ..._lang import Array, Stream, inline, scratch
from ..._runtime import kernel
from .rows import Filters, sample_row


@kernel
def _sample(lo: int, hi: int, logits: Array, filters: Filters, source: Stream, drawn: Array) -> None:
    weights = scratch(logits.shape[1], logits)
    for i in range(lo, hi):
        drawn[i] = sample_row(row_of_lanes(logits), logits[i], weights, filters, source, i)


@inline
def sample(logits: Array, filters: Filters, source: Stream, drawn: Array) -> None:
    _sample.over(len(logits), 8 * logits.shape[1] + 1024, logits, filters, source, drawn)
