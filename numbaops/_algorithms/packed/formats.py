"""How a packed weight lies in memory. It is the same on every processor, and on a GPU.

The outputs are cut into *strips*, and the inputs into *steps*. A strip is a run of memory with its steps in
order, and within a step neighbouring outputs are neighbours. So each vector lane or GPU thread sums one
output, in an order that no other row affects. A product reads a *panel* of `PANEL` outputs at a time. That is
several strips, since a core fetches several streams from memory faster than one.

======  =======  ======  ==================================================================
Format  Outputs  Inputs  A step holds, for each output
======  =======  ======  ==================================================================
floats  16       1       the weight
int8    32       32      8 words of four signed bytes; then a float16 scale
int4    32       32      4 words, whose low nibbles are the first 16 inputs; then the scale
======  =======  ======  ==================================================================

The words and the scale of one output are those of a block of GGUF's Q8_0 or Q4_0. Padding stands for 0.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from numba import types

from ..._compiler.halves import FLOAT16, HALVES
from ..._lang import Array, Number, formula, inline, specialized
from ..._runtime.arrays import Shape

PANEL = 64
BLOCK = 32

FormatName = Literal["float32", "float16", "bfloat16", "int8", "int4"]


class Format(NamedTuple):
    name: str
    bits: int
    step: int
    """The inputs in a step."""
    width: int
    """The outputs in a strip. A quantised step is then whole cache lines."""

    @property
    def is_quantized(self) -> bool:
        return self.step > 1

    @property
    def words(self) -> int:
        """Of one output in a quantised step."""
        return self.step * self.bits // 32

    @property
    def block_bytes(self) -> int:
        """Of one output in a step."""
        return self.step * self.bits // 8 + 2 * self.is_quantized

    def memory_shape(self, shape: Shape) -> tuple[int, int, int]:
        """The strips, steps and bytes of an ``(out, in)`` weight."""
        return (
            -(-shape[0] // PANEL) * PANEL // self.width,
            -(-shape[1] // self.step),
            self.width * self.block_bytes,
        )


FORMATS = {
    name: Format(name, bits, *((BLOCK, 32) if name.startswith("int") else (1, 16)))
    for name, bits in {"float32": 32, "float16": 16, "bfloat16": 16, "int8": 8, "int4": 4}.items()
}


class Packed(NamedTuple):
    """A packed weight in a front."""

    data: Array
    """uint8, in the format's `memory_shape`."""
    format: Any
    """Its name, which is static."""
    shape: Any


class Memory(NamedTuple):
    """A packed weight in a kernel: two views of the same bytes."""

    words: Array
    shorts: Array


@inline
def memory_of(data: Array) -> Memory:
    return Memory(data.view(np.int32), data.view(np.uint16))


@formula
def scale_of(bits: Number) -> Number:
    return FLOAT16.widen(bits)


@formula
def _field(word: Number, low: Number, bits: Number) -> Number:
    """The signed integer in `bits` bits of `word`, from bit `low`."""
    return ((word << (32 - low - bits).astype(types.int32)) >> (32 - bits).astype(types.int32)).astype(
        types.float32
    )


@specialized
def weight_reader(name: str) -> Any:
    """Make ``read(memory, output, k, j)``, which gives the weight of input `k` for ``output + j``.

    `j` is 0, or the first span where `output` is a multiple of `LANES`.
    """
    bits, words, width = FORMATS[name].bits, FORMATS[name].words, FORMATS[name].width
    flip = -0x77777778 if name == "int4" else 0  # 0x88888888 turns each nibble into a signed one

    @formula
    def decode(stored: Number) -> Number:
        return HALVES[name].widen(stored) if name in HALVES else stored.view(types.float32)

    @formula
    def flipped(word: Number) -> Number:
        return word ^ flip

    def read_single(memory: Memory, output: int, k: int, j: Any) -> Number:
        return decode(memory.words[output // width, k, j + output % width])

    def read_half(memory: Memory, output: int, k: int, j: Any) -> Number:
        return decode(memory.shorts[output // width, k, j + output % width])

    def read_quantized(memory: Memory, output: int, k: int, j: Any) -> Number:
        strip, at, step, group = output // width, j + output % width, k >> 5, k >> 2 & 7
        word = flipped(memory.words[strip, step, at + group % words * width])
        scale = scale_of(memory.shorts[strip, step, at + 2 * words * width])
        return scale * _field(word, 8 * (k & 3) + group // words * 4, bits)

    return inline({32: read_single, 16: read_half}.get(bits, read_quantized))
