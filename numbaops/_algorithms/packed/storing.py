"""Writing a weight into strips, on either device. An item is a block of inputs of one output."""

from typing import Any

import numpy as np
from numba import types

from ..._compiler.halves import FLOAT16, HALVES
from ..._lang import (
    Array,
    Number,
    copysign,
    floor,
    formula,
    inline,
    is_finite,
    rounded_product,
    select,
    smaller,
    specialized,
)
from .formats import BLOCK, FORMATS, Memory, scale_of

NOT_FINITE, OVERFLOWS = range(2)
"""The positions of the flags in ``faults``."""


@inline
def _place(item: int, weight: Array, top: int, width: int) -> tuple[int, int, int]:
    """The row of `weight`, its strip and its block. Neighbouring items write neighbouring memory."""
    blocks = (weight.shape[1] + BLOCK - 1) // BLOCK
    first = item // (width * blocks) * width
    return first + item % width, (top + first) // width, item // width % blocks


@inline
def _element(weight: Array, row: int, k: int) -> Number:
    return np.float32(weight[row, k]) if row < weight.shape[0] and k < weight.shape[1] else np.float32(0)


def _store_floats(name: str) -> Any:
    is_single, width = name == "float32", FORMATS[name].width

    @formula
    def encode(x: Number) -> tuple[Number, Number]:
        """The bits, and whether they stand for a finite number."""
        if is_single:
            return x.view(types.int32), is_finite(x)
        bits = HALVES[name].narrow(x)
        return bits, is_finite(HALVES[name].widen(bits))

    def store(item: int, weight: Array, top: int, memory: Memory, faults: Array) -> None:
        row, strip, block = _place(item, weight, top, width)
        for k in range(block * BLOCK, min(block * BLOCK + BLOCK, weight.shape[1])):
            x = _element(weight, row, k)
            bits, fits = encode(x)
            if is_single:
                memory.words[strip, k, item % width] = bits
            else:
                memory.shorts[strip, k, item % width] = bits
            if not fits and is_finite(weight[row, k]):
                faults[OVERFLOWS] = 1

    return store


def _store_blocks(name: str) -> Any:
    """Each rounding is that of GGUF's quantisers, so the bits are theirs."""
    words, width = FORMATS[name].words, FORMATS[name].width

    @formula
    def scales(extreme: Number) -> tuple[Number, Number]:
        """The float16 bits of a block's scale, and the factor on its weights."""
        scale = abs(extreme) / 127.0 if name == "int8" else extreme / -8.0
        return FLOAT16.narrow(scale), select(is_finite(1 / scale), 1 / scale, 0.0)

    @formula
    def level(x: Number, factor: Number) -> Number:
        scaled = select(is_finite(x), rounded_product(x, factor), 0.0)
        if name == "int4":
            return smaller(scaled + 8.5, 15.0).astype(types.int32)
        whole = floor(abs(scaled))
        return (
            copysign(select(abs(scaled) - whole >= 0.5, whole + 1, whole), scaled).astype(types.int32) & 255
        )

    def store(item: int, weight: Array, top: int, memory: Memory, faults: Array) -> None:
        row, strip, block = _place(item, weight, top, width)
        extreme = _element(weight, row, block * BLOCK)
        for k in range(block * BLOCK, block * BLOCK + BLOCK):
            x = _element(weight, row, k)
            extreme = x if abs(x) > abs(extreme) else extreme
            if not is_finite(x):
                faults[NOT_FINITE] = 1
        bits, factor = scales(extreme)
        if not is_finite(scale_of(bits)):
            faults[OVERFLOWS] = 1
        memory.shorts[strip, block, 2 * words * width + item % width] = bits
        for position in range(words):
            word = np.int64(0)
            for group in range(position, BLOCK // 4, words):
                for byte in range(4):
                    x = _element(weight, row, block * BLOCK + 4 * group + byte)
                    word |= np.int64(level(x, factor)) << 8 * byte + group // words * 4
            memory.words[strip, block, position * width + item % width] = np.int32(word)

    return store


@specialized
def block_writer(name: str) -> Any:
    """Make the body ``store(item, weight, top, memory, faults)``, which fills the outputs from `top`."""
    return inline((_store_blocks if FORMATS[name].is_quantized else _store_floats)(name))
