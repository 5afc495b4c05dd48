"""All that a family's CPU kernels need from the core, in one place."""

from .host import LANES
from .jit.formula import Formula, Number, formula
from .jit.inline import inline
from .jit.kernel import kernel
from .jit.native import compiled
from .jit.optional import get, put
from .jit.primitives import (
    add,
    any_lane,
    contest,
    either,
    identity,
    is_finite,
    larger,
    like,
    maximum,
    minimum,
    select,
    smaller,
    sqrt,
    times,
    wide,
)
from .jit.signatures import Array, Flat, Strided
from .jit.spans import Span, alive, gather, lane_numbers, lanes, live, span, within
from .jit.static import specialized
from .jit.system import scratch, view_as
from .jit.transpose import transpose_into, transpose_square
from .jit.vectors import (
    deinterleave,
    fold,
    interleave,
    lane,
    lane_max,
    lane_min,
    lane_sum,
    spread,
)
from .lines import map_lines
from .shapes import ceil_div
from .summation import finish, lane_totals, scalar_sum, vector_sum
from .threads import thread_count
