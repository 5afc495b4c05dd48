"""All that a family's fronts need from the core, in one place."""

from .arrays import (
    Shape,
    backends,
    check_rank,
    check_saved,
    check_shape,
    copy,
    empty,
    fill,
    full,
    gradient,
    host,
    or_empty,
    placed,
    reshaped,
    result,
    saved_parts,
    several,
    upstream,
    zeros,
)
from .calls.kinds import (
    DType,
    Flag,
    Floats,
    Grads,
    Group,
    Indices,
    InPlace,
    Ints,
    Like,
    Mask,
    Out,
    Pair,
    Reals,
    Reduction,
    Saved,
    Seed,
    StridedFloats,
    Targets,
)
from .calls.records import backward_of, forward_of, op, public_function
from .errors import fail
from .jit.inline import compiled_as, inline
from .jit.signatures import Array
from .jit.static import pick
from .ranges import check_at_least_zero, check_fraction, check_magnitude
from .shapes import (
    around_axis,
    broadcast_shape,
    broadcasts_to,
    ceil_div,
    checked_axis,
    geometry,
    length_of,
    padded,
    product,
    replaced,
    with_ones,
    without_axes,
)
