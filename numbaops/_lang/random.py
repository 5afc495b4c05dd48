"""Counter-based random numbers: Philox4x32-10 (Salmon et al., 2011), as formulas for both devices.

The seed is the key. The 128-bit counter holds a block number in its low half and the offset in its
high half, and each block gives four 32-bit words. Elements take them in tiles of `TILE`: element
``64 t + 16 w + k`` is word `w` of block ``16 t + k``. So neighbouring lanes or threads compute
neighbouring blocks, use every word, and still touch neighbouring memory.
"""

from typing import Any, NamedTuple, NoReturn

import numpy as np
from numba import types

from .._compiler.errors import fail
from .._compiler.inline import compiled_as
from .maths import log, sincospi
from .primitives import fma, like, polynomial, select, sqrt
from .tracing import Number, formula

BLOCKS = 16
"""Blocks in a tile, and so the distance between the elements of one block."""
TILE = 4 * BLOCKS

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_LOW_HALF = 0xFFFFFFFF

Words = tuple[Number, ...]


class Stream(NamedTuple):
    """A seed and an offset, each reinterpreted from uint64 as int64."""

    seed: Number
    offset: Number


class OpenSeed:
    """Stands for a seed or an offset while a GPU's launches are recorded. Only a kernel can take it."""

    def __init__(self, operand: int) -> None:
        self.operand = operand
        """Where a replay finds its value."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError("a seed has no value while launches are recorded")

    __bool__ = __eq__ = __index__ = _refuse


def stream(seed: int, offset: int) -> Stream:
    """Pack an op's `seed` and `offset` into the `Stream` that kernels take."""
    return Stream(*[n if isinstance(n, OpenSeed) else n - (n >> 63 << 64) for n in (seed, offset)])


@compiled_as(stream)
def _stream(seed: Any, offset: Any) -> Any:
    if not (isinstance(seed, types.Integer) and isinstance(offset, types.Integer)):
        fail(TypeError, "seed and offset must be integers, not {} and {}", seed, offset)

    def checked(seed: int, offset: int) -> Stream:
        if seed < 0 or offset < 0:
            fail(ValueError, "seed and offset are {} and {}, but must not be negative", seed, offset)
        return Stream(np.int64(seed), np.int64(offset))

    return checked


@formula
def philox(source: Stream, block: Number) -> Words:
    """The four uint32 words of a block."""
    # Words sit in the low halves of 64-bit lanes, whose high halves are ignored: a round is then two
    # widening products, two shifts and two three-way exclusive ors.
    block, offset, seed = (number.astype(types.uint64) for number in (block, source.offset, source.seed))
    a, b, c, d = block, block >> 32, offset, offset >> 32
    keys = [seed, seed >> 32]
    for _ in range(10):
        first, second = (a & _LOW_HALF) * _MULTIPLIERS[0], (c & _LOW_HALF) * _MULTIPLIERS[1]
        a, b, c, d = (second >> 32) ^ b ^ keys[0], second, (first >> 32) ^ d ^ keys[1], first
        keys = [key + step for key, step in zip(keys, _KEY_STEPS)]
    return tuple(word.astype(types.uint32) for word in (a, b, c, d))


@formula
def first_element(block: Number) -> Number:
    """The element that takes the first word of `block`. The other three follow, `BLOCKS` apart."""
    return (block & -BLOCKS) * 4 + (block & (BLOCKS - 1))


@formula
def open_unit(word: Number, model: Number) -> Number:
    """``(word + 1/2) / 2³²`` in the dtype of `model`. It is never 0, but float32 may round it to 1."""
    return fma(like(word, model), 2.0**-32, 2.0**-33)


@formula
def uniforms(words: Words, model: Number) -> Words:
    """``word / 2³²`` for each word, rounded down to the dtype of `model`."""
    if model.is_single:
        return tuple(like((word >> 8).astype(types.int32), model) * 2.0**-24 for word in words)
    return tuple(like(word, model) * 2.0**-32 for word in words)


def _box_muller(length: Number, angle: Number, model: Number) -> Words:
    exponential = -log(open_unit(length, model))
    if model.is_single:  # near 1, rounding loses what the square root would magnify
        rest = open_unit(~length, model)
        exponential = select(rest < 2.0**-8, rest * polynomial(rest, (1.0, 1 / 2, 1 / 3)), exponential)
    radius = sqrt(exponential + exponential)
    sine, cosine = sincospi(like(angle.view(types.int32), model) * 2.0**-31)
    return radius * cosine, radius * sine


@formula
def normals(words: Words, model: Number) -> Words:
    """Four standard normal values in the dtype of `model`, by the Box-Muller transform of each pair."""
    return _box_muller(words[0], words[1], model) + _box_muller(words[2], words[3], model)
