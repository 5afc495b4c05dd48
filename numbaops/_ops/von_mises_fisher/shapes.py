"""How vectors of shape ``(..., D)`` line up with numbers of shape ``(...)``."""

from ..._dispatch.front import Array, Shape, broadcast_shape, fail, inline, length_of


@inline
def as_column(x: Array) -> Array:
    """`x` with a last axis of length 1, so that it broadcasts against vectors."""
    return x.reshape(x.shape + (1,))


@inline(memoize=True)
def vectors_shape(loc: Shape, kappa: Shape) -> Shape:
    """The shape that holds one vector for each distribution."""
    if len(loc) == 0 or length_of(loc, len(loc) - 1) < 2:
        fail(ValueError, "loc must have shape (..., D) with D at least 2, not {}", loc)
    return broadcast_shape(loc[:-1], kappa, "the rows of loc and kappa") + loc[-1:]


@inline(memoize=True)
def points_shape(x: Shape, loc: Shape, kappa: Shape) -> Shape:
    """The shape that holds one vector for each pair of a point and a distribution."""
    distributions = vectors_shape(loc, kappa)
    if x[-1:] != loc[-1:]:
        fail(ValueError, "x has shape {}, but its last axis must match that of loc, {}", x, loc)
    return broadcast_shape(x, distributions, "x and the distributions")
