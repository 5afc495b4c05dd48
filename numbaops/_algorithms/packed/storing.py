"""Writing a weight into panels, on either device. An item is a block of inputs of one output."""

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
from .formats import BLOCK, FORMATS, PANEL, Memory, scale_of

NOT_FINITE, OVERFLOWS = range(2)
"""The positions of the flags in ``faults``."""


@inline
def _place(item: int, weight: Array, first: int) -> tuple[int, int, int]:
    """The row of `weight`, its panel and its block. Neighbouring items write neighbouring memory."""
    blocks = (weight.shape[1] + BLOCK - 1) // BLOCK
    panel, block = item // (PANEL * blocks), item // PANEL % blocks
    return panel * PANEL + item % PANEL, first + panel, block


@inline
def _element(weight: Array, row: int, k: int) -> Number:
    return np.float32(weight[row, k]) if row < weight.shape[0] and k < weight.shape[1] else np.float32(0)


def _store_floats(name: str) -> Any:
    is_single = name == "float32"

    @formula
    def encode(x: Number) -> tuple[Number, Number]:
        """The bits, and whether they stand for a finite number."""
        if is_single:
            return x.view(types.int32), is_finite(x)
        bits = HALVES[name].narrow(x)
        return bits, is_finite(HALVES[name].widen(bits))

    def store(item: int, weight: Array, first: int, memory: Memory, faults: Array) -> None:
        row, panel, block = _place(item, weight, first)
        for k in range(block * BLOCK, min(block * BLOCK + BLOCK, weight.shape[1])):
            x = _element(weight, row, k)
            bits, fits = encode(x)
            if is_single:
                memory.words[panel, k, item % PANEL] = bits
            else:
                memory.shorts[panel, k, item % PANEL] = bits
            if is_finite(x) and not fits:
                faults[OVERFLOWS] = 1

    return store


def _store_blocks(name: str) -> Any:
    """Each rounding is that of GGUF's quantisers, so the bits are theirs."""
    words = FORMATS[name].words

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

    def store(item: int, weight: Array, first: int, memory: Memory, faults: Array) -> None:
        row, panel, block = _place(item, weight, first)
        extreme = _element(weight, row, block * BLOCK)
        for k in range(block * BLOCK, block * BLOCK + BLOCK):
            x = _element(weight, row, k)
            extreme = x if abs(x) > abs(extreme) else extreme
            if not is_finite(x):
                faults[NOT_FINITE] = 1
        bits, factor = scales(extreme)
        if not is_finite(scale_of(bits)):
            faults[OVERFLOWS] = 1
        memory.shorts[panel, block, 2 * words * PANEL + item % PANEL] = bits
        for position in range(words):
            word = np.int64(0)
            for group in range(position, BLOCK // 4, words):
                for byte in range(4):
                    x = _element(weight, row, block * BLOCK + 4 * group + byte)
                    word |= np.int64(level(x, factor)) << 8 * byte + group // words * 4
            memory.words[panel, block, position * PANEL + item % PANEL] = np.int32(word)

    return store


@specialized
def block_writer(name: str) -> Any:
    """Make the body ``store(item, weight, first, memory, faults)``, which fills the panels from `first`."""
    return inline((_store_blocks if FORMATS[name].is_quantized else _store_floats)(name))
