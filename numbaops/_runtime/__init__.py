"""Threads, memory and arrays. Families import these names from here."""

from .arrays import (
    Shape,
    backends,
    check_shape,
    duplicate,
    empty,
    fill,
    gpu,
    host,
    or_empty,
    reshaped,
    result,
    round_into,
    wide_empty,
    widened,
    zeros,
)
from .kernels import kernel
from .memory import aligned_empty
from .shapes import ceil_div, length_of, replaced
from .slices import items_per_slice
from .threads import get_num_threads, thread_count
