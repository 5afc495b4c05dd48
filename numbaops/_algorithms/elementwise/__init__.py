"""Apply a formula to every element, on either device, with broadcasting in and summing out.

The formula takes one value per input and then the parameters, and gives one value per output: a
tuple, or a bare value for one output. Inputs and outputs are C-contiguous arrays, or None; the
first input is always present. Parameters are numbers or None.
"""

from typing import Any

from ..._compiler.inline import compiled_as
from ..._compiler.tuples import each
from ..._lang import Array, Formula, inline
from ..._runtime.arrays import Shape, backends, check_shape, empty, fill, result, round_into, widened
from ..._runtime.shapes import product
from ..reduce import sum_axis
from .layout import lay_out

_device = backends(__name__)


@inline
def map_same_shape(function: Formula, inputs: Any, parameters: Any, outputs: Any) -> None:
    """For arrays that all have the same size. An output may be exactly an input."""
    _device(inputs[0]).map_same_shape(function, inputs[0].size, inputs, parameters, outputs)


@inline
def mapped(function: Formula, x: Array, parameters: Any, out: Array | None) -> Array:
    """The front of a unary op."""
    y = result(out, x.shape, x)
    map_same_shape(function, (x,), parameters, (y,))
    return y


@inline
def mapped_backward(function: Formula, grad: Array, x: Array, parameters: Any, out: Array | None) -> Array:
    """The front of its backward, whose formula takes ``(grad, x)``."""
    check_shape("grad", grad, x.shape)
    dx = result(out, x.shape, x)
    map_same_shape(function, (grad, x), parameters, (dx,))
    return dx


@inline
def map_elements(function: Formula, shape: Shape, inputs: Any, parameters: Any, outputs: Any) -> None:
    """For arrays whose shapes all broadcast to `shape`. Each output is summed down to its own shape.

    So a 0-d output is a fused sum, and one call gives the gradients of broadcast inputs.
    """
    layout = lay_out(shape, _shapes(inputs), _shapes(outputs))
    if layout.size == 0:
        each(_clear, (outputs,))
    elif layout.same_shape:
        _device(inputs[0]).map_same_shape(function, layout.size, inputs, parameters, outputs)
    elif layout.sums:
        layout, totals = _device(inputs[0]).for_summing(layout), each(widened, (outputs,))
        partials = each(_partial, (totals, layout.outputs), layout.lengths)
        _device(inputs[0]).map_broadcast(function, layout, inputs, parameters, partials)
        each(_sum_down, (totals, partials, layout.outputs), layout.lengths)
        each(round_into, (totals, outputs))
    else:
        _device(inputs[0]).map_broadcast(function, layout, inputs, parameters, outputs)


@inline
def _shape(x: Array | None) -> Shape | None:
    return None if x is None else x.shape


def _shapes(arrays: Any) -> tuple[Shape | None, ...]:
    return tuple([None if x is None else x.shape for x in arrays])


compiled_as(_shapes)(lambda arrays: lambda arrays: each(_shape, (arrays,)))


@inline
def _clear(y: Array | None) -> None:
    if y is not None:
        fill(y, 0)


@inline
def _partial(y: Array | None, mask: int, lengths: Shape) -> Array | None:
    """What the kernel writes for `y`: `y` itself, unless more summing remains."""
    if y is None:
        return None
    size = _device(y).plane_size(mask, lengths[0], lengths[1]) * product(lengths, 2, len(lengths))
    return y.ravel() if size == y.size else empty((size,), y)


@inline
def _sum_down(y: Array | None, partial: Array, mask: int, lengths: Shape) -> None:
    if y is not None:
        source, inner, axis = partial, 1, 0
        while source.size > y.size:
            if mask >> axis & 1:
                inner, axis = inner * lengths[axis], axis + 1
                continue
            while axis < len(lengths) and not mask >> axis & 1:
                axis += 1
            outer = product(lengths, axis, len(lengths))
            target = y.ravel() if outer * inner == y.size else empty((outer * inner,), y)
            sum_axis(
                source.reshape((outer, source.size // (outer * inner), inner)), target.reshape((outer, inner))
            )
            source = target
