"""What a layer's forward keeps for its backward, in one block of memory."""

from typing import NamedTuple

from ..._dispatch.front import Array, Shape, inline


class Trace(NamedTuple):
    gates: Array
    """``(T, N, 4, H)``: the gates before activation: the inputs' projections, plus the state's."""
    hidden: Array
    """``(T + 1, N, H)``: the state before each step, then the last. A finished sequence keeps its own."""
    cells: Array
    """Like `hidden`."""


@inline
def trace_shape(output_shape: Shape) -> Shape:
    steps, batch, units = output_shape
    return 6 * steps + 2, batch, units


@inline
def trace_in(memory: Array) -> Trace:
    """The parts of an array with a `trace_shape`."""
    steps, (batch, units) = memory.shape[0] // 6, memory.shape[1:]
    gates = memory[: 4 * steps].reshape(steps, batch, 4, units)
    return Trace(gates, memory[4 * steps : 5 * steps + 1], memory[5 * steps + 1 :])


class GruTrace(NamedTuple):
    gates: Array
    """``(T, N, 4, H)``: r, z and n before activation, and the state's projection for n."""
    hidden: Array


@inline
def gru_trace_shape(output_shape: Shape) -> Shape:
    steps, batch, units = output_shape
    return 5 * steps + 1, batch, units


@inline
def gru_trace_in(memory: Array) -> GruTrace:
    steps, (batch, units) = memory.shape[0] // 5, memory.shape[1:]
    return GruTrace(memory[: 4 * steps].reshape(steps, batch, 4, units), memory[4 * steps :])
