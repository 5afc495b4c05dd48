"""The checks and steps that all the norms share, given a `Normalization`."""

from ..._algorithms.reduce import sum_axis
from ..._dispatch.front import (
    Array,
    Out,
    Saved,
    backends,
    check_saved,
    check_shape,
    empty,
    fill,
    gradient,
    inline,
    result,
    round_into,
    several,
    wide_empty,
    widened,
)
from .plans import Normalization

device = backends(__name__)


Gradients = tuple[Array, Array | None, Array | None]


@inline
def check_parameters(plan: Normalization, weight: Array | None, bias: Array | None) -> None:
    check_shape("weight", weight, plan.parameters)
    check_shape("bias", bias, plan.parameters)


@inline
def _vector(parameter: Array | None, like: Array) -> Array:
    return empty((0,), like) if parameter is None else parameter.ravel()


@inline
def statistics(plan: Normalization, x: Array, saved: Saved) -> Array:
    """The checked `saved`, or room for the statistics."""
    shape = 4, plan.layout.batch * plan.layout.groups
    if saved is None:
        return wide_empty(shape, x)
    check_saved(saved, shape, x)
    return saved


@inline
def normalized(
    plan: Normalization, x: Array, weight: Array | None, bias: Array | None, stats: Array, out: Out
) -> tuple[Array, Saved]:
    check_parameters(plan, weight, bias)
    y = result(out, x.shape, x)
    if x.size:
        device(x).forward(plan.layout, plan.rule, x, _vector(weight, x), _vector(bias, x), stats, y)
    return y, stats


@inline
def _add_blocks(partials: Array, which: int, total: Array | None) -> None:
    if total is not None:
        _, blocks, channels = partials.shape
        sums = widened(total)
        sum_axis(partials[which].reshape((1, blocks, channels)), sums.reshape((1, channels)))
        round_into(sums, total)


@inline
def _clear(total: Array | None) -> None:
    if total is not None:
        fill(total, 0)


@inline
def differentiate(
    plan: Normalization,
    grad: Array,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    stats: Array,
    known: bool,
    out: tuple[Out, Out, Out],
) -> Gradients:
    """`stats` holds the statistics if they are `known`, and is otherwise room for them."""
    check_shape("grad", grad, x.shape)
    dx, dweight, dbias = result(out[0], x.shape, x), gradient(out[1], weight), gradient(out[2], bias)
    if x.size:
        arrays = grad, x, dx, _vector(weight, x), _vector(bias, x)
        partials = device(x).backward(plan.layout, plan.rule, known, arrays, stats)
        _add_blocks(partials, 0, dweight)
        _add_blocks(partials, 1, dbias)
    else:
        _clear(dweight)
        _clear(dbias)
    return dx, dweight, dbias


@inline
def gradients(
    plan: Normalization,
    grad: Array,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    saved: Saved,
    out: Out,
) -> Gradients:
    check_parameters(plan, weight, bias)
    stats = statistics(plan, x, saved)
    return differentiate(plan, grad, x, weight, bias, stats, saved is not None, several(out, 3))
