"""All that a family's CPU kernels need from the core, in one place."""

from .._compiler.host import LANES
from .._compiler.inline import inline
from .._compiler.native import compiled
from .._compiler.optional import get, put
from .._compiler.signatures import Array, Flat, Strided
from .._compiler.static import specialized
from .._compiler.system import scratch, view_as
from .._lang.primitives import (
    add,
    any_lane,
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
    update_argmax,
    wide,
)
from .._lang.spans import Span, gather, lane_numbers, lanes, mask_of, masked, span, within
from .._lang.summation import finish, lane_totals, scalar_sum, vector_sum
from .._lang.tracing import Formula, Number, formula
from .._lang.transpose import transpose_into, transpose_square
from .._lang.vectors import broadcast, deinterleave, fold, interleave, lane, lane_max, lane_min, lane_sum
from .._runtime.kernels import kernel
from .._runtime.shapes import ceil_div
from .._runtime.threads import thread_count
from .rows.cpu import map_lines
