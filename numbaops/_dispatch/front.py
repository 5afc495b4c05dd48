"""All that a family's fronts need from the layers below, in one place."""

from .._compiler.errors import fail
from .._compiler.inline import compiled_as, inline
from .._compiler.signatures import Array
from .._compiler.static import pick
from .._runtime.arrays import (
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
    round_into,
    saved_parts,
    several,
    shape_of,
    upstream,
    wide_empty,
    widened,
    zeros,
)
from .._runtime.shapes import (
    around_axis,
    broadcast_shape,
    broadcasts_to,
    ceil_div,
    checked_axis,
    length_of,
    padded,
    product,
    replaced,
    with_ones,
    without_axes,
)
from .kinds import (
    Bytes,
    Doubles,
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
    MaskOrFloats,
    Out,
    Pair,
    Reals,
    Reduction,
    Saved,
    Seed,
    StridedFloats,
    StridedInPlace,
    Targets,
)
from .ranges import check_at_least_zero, check_fraction, check_magnitude
from .records import backward_of, forward_of, op, packed_form, public_function, variant_of
