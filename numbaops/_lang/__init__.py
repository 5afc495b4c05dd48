"""What kernels are written in: formulas, vectors, elementary functions and random numbers.

Families import these names from here, and never from the modules behind them.
"""

from .._compiler.host import LANES, REGISTER_BYTES
from .._compiler.inline import inline
from .._compiler.native import compiled
from .._compiler.objects import ALIGNED, C_CONTIGUOUS, WRITEABLE, array_fields, is_ndarray, tuple_items
from .._compiler.optional import get, put
from .._compiler.scratch import scratch
from .._compiler.signatures import Array, Flat, Strided
from .._compiler.static import Static, pick, specialized, value_of
from .._compiler.system import (
    CACHE_LINE,
    address_of,
    array_at,
    in_half_precision,
    prefetch,
    strided_at,
    view_as,
)
from .._compiler.value import Value
from . import maths
from .bundles import load_vectors, plus_products, store_vectors
from .expressions import Expression, backward_expression, from_data, to_data, trace, with_gradient
from .expressions.derivatives import (
    arctan2_gradients,
    hypot_gradients,
    logaddexp_gradients,
    maximum_gradients,
    power_gradients,
    xlogy_gradients,
)
from .loops import State, converge, look_up, repeat
from .maths import (
    exp,
    exp_nonpositive,
    expm1,
    floor,
    log,
    log1p,
    log1p_unit,
    logaddexp,
    sigmoid,
    sigmoid_slope,
    sign,
    softplus,
    tanh,
)
from .maths.common import clamp
from .maths.logistic import sigmoid_and_slope, tanh_and_slope
from .maths.shifting import (
    DOMINANT,
    LOG_DOMINANT,
    inverse_total,
    log_total,
    lowest,
    peak_dominates,
    rest_of,
    shifted,
    split_exp,
)
from .permutations import permute, permutes_quickly
from .primitives import (
    add,
    any_lane,
    copysign,
    either,
    identity,
    is_finite,
    larger,
    like,
    maximum,
    minimum,
    polynomial,
    rarely,
    rounded_product,
    select,
    smaller,
    sqrt,
    times,
    update_argmax,
    wide,
)
from .random import (
    BLOCKS,
    TILE,
    OpenSeed,
    Stream,
    Words,
    first_element,
    normals,
    open_unit,
    philox,
    stream,
    uniforms,
)
from .spans import Span, count_lanes, gather, lane_numbers, lanes, mask_of, masked, span, store_chosen, within
from .streaming import end_streaming, stream_store, streams, streams_rows
from .summation import (
    RUN,
    SHRINK,
    finish,
    lane_totals,
    mean_of_halved,
    mean_of_shrunk,
    plus_run,
    scalar_sum,
    shrunk,
    two_sum,
    vector_sum,
)
from .tracing import Formula, Number, formula
from .transpose import transpose_into, transpose_square
from .vectors import broadcast, deinterleave, fold, interleave, lane, lane_max, lane_min, lane_sum, shuffle
