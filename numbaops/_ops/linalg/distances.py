"""Pairwise squared distances."""

from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    Shape,
    backends,
    backward_of,
    check_rank,
    check_shape,
    fail,
    gradient,
    inline,
    op,
    result,
    several,
)

__all__ = ["squared_distances", "squared_distances_backward"]

device = backends(__name__)


@inline
def _distances_shape(a: Array, b: Array) -> Shape:
    check_rank("a", a, 2, "(N, D)")
    check_rank("b", b, 2, "(M, D)")
    if a.shape[1] != b.shape[1]:
        fail(ValueError, "a and b have shapes {} and {}, whose points differ in dimension", a.shape, b.shape)
    return a.shape[0], b.shape[0]


@op
def squared_distances(a: Floats, b: Floats, *, out: Out = None) -> Array:
    """``y[i, j] = Σ (a[i] - b[j])²`` for points `a` of shape ``(N, D)`` and `b` of shape ``(M, D)``.

    The differences come first. Expanding the square into a matrix product would cancel for points
    that are far from the origin, and could turn negative.

    Examples
    --------
    >>> squared_distances(np.float32([[1e6, 0]]), np.float32([[1e6 + 3, 4]]))
    array([[25.]], dtype=float32)
    """
    y = result(out, _distances_shape(a, b), a)
    device(a).squared_distances(a, b, y)
    return y


@inline
def _pull_towards(grad: Array, points: Array, others: Array, dpoints: Array | None) -> None:
    if dpoints is not None:
        device(points).weighted_differences(grad, points, others, dpoints)


@backward_of(squared_distances, "a", "b", skips=True)
def squared_distances_backward(grad: Floats, a: Floats, b: Floats, *, out: Out = None) -> tuple[Array, Array]:
    """The gradients of `squared_distances`.

    Since ``dy_ij/da_i = 2 (a_i - b_j)``::

        da[i] = 2 Σ_j grad[i, j] (a[i] - b[j]),  db[j] = 2 Σ_i grad[i, j] (b[j] - a[i])
    """
    check_shape("grad", grad, _distances_shape(a, b))
    out_a, out_b = several(out, 2)
    da, db = gradient(out_a, a), gradient(out_b, b)
    _pull_towards(grad, a, b, da)
    _pull_towards(grad.T, b, a, db)
    return da, db
