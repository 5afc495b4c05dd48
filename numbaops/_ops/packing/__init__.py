"""Weights that are packed once, for inference and for training adapters beside them."""

from typing import Any

import numpy as np

from ..._algorithms.items import each
from ..._algorithms.packed import FormatName, Packed, take_rows
from ..._algorithms.packed.formats import BLOCK, FORMATS, PANEL, memory_of
from ..._algorithms.packed.storing import NOT_FINITE, OVERFLOWS, block_writer
from ..._compiler.errors import Rejected
from ..._compiler.float_mode import in_default_mode
from ..._compiler.halves import is_half
from ..._dispatch.convert import as_array, in_dtype
from ..._dispatch.dtypes import FLOAT32, FLOAT64
from ..._dispatch.front import (
    Array,
    Bytes,
    Floats,
    Ints,
    Out,
    ceil_div,
    empty,
    fail,
    host,
    packed_form,
    public_function,
    result,
    zeros,
)
from ..._dispatch.kinds import kind_of
from ..._dispatch.packed import PackedWeight, assembled, blank_strips, from_rows, seal
from ..._dispatch.transfer import to_device, without_framework
from ..._runtime import gpu

__all__ = ["PackedWeight", "pack", "unpack"]

CONVERTED = 1 << 18  # weights that are held as float32 at a time


def pack(weight: Any, format: FormatName | None = None) -> PackedWeight:
    """Lay out an ``(out, in)`` weight for `linear`, `linear_cross_entropy` and `embedding`, on its device.

    `format` is ``"float32"``, ``"float16"``, ``"bfloat16"``, ``"int8"`` or ``"int4"``. By default it is the
    weight's dtype, or float32. The integer formats are GGUF's Q8_0 and Q4_0, where each block of 32 inputs
    has a float16 scale ``d``, and ``m`` is its weight of the largest magnitude::

        int8:  d = |m| / 127,  w ≈ d * round(w / d)
        int4:  d = m / -8,     w ≈ d * min(round(w / d), 7)

    A product with those also rounds each block of the activations, to 255 levels.

    A uint8 `weight` is the rows of bytes that ``gguf.GGUFReader`` gives, and is stored as it is.

    Examples
    --------
    >>> weight = pack([[1.0, -8.0, 0.4]], "int4")
    >>> unpack(weight)
    array([[ 1., -8.,  0.]], dtype=float32)
    >>> numbaops.linear(np.float32([[1, 1, 1]]), weight)
    array([[-7.]], dtype=float32)
    """
    try:
        name = None if format is None else kind_of(FormatName).convert("format", format)
        if type(weight) is PackedWeight:
            return weight if name in (None, weight.format) else pack(unpack(weight), name)
        array = as_array("weight", without_framework(weight))
        if array.ndim != 2:
            fail(ValueError, "weight must have shape (out, in), not {}", array.shape)
        if array.dtype == np.uint8:
            packed = _from_blocks(np.ascontiguousarray(host(array)), name)
            return packed if type(array) is np.ndarray else to_device(packed)
        name = name or (array.dtype.name if is_half(array.dtype) else "float32")
        return in_default_mode(_from_numbers, array, name)
    except Rejected as rejected:
        raise rejected.named("pack") from None


def _from_numbers(weight: Array, name: str) -> PackedWeight:
    on_host, (outputs, inputs) = type(weight) is np.ndarray, weight.shape
    shape = FORMATS[name].memory_shape(weight.shape)
    data = blank_strips(name, weight.shape) if on_host else empty(shape, weight, np.uint8)
    faults, height = zeros((2,), weight, np.int32), PANEL * max(1, CONVERTED // (PANEL * max(inputs, 1)))
    for top in range(0, outputs if inputs else 0, height):
        part = in_dtype(weight[top : top + height], FLOAT64 if weight.itemsize == 8 else FLOAT32)
        items = ceil_div(len(part), PANEL) * PANEL * ceil_div(inputs, BLOCK)
        each(block_writer(name), items, 16 * BLOCK, (part, top, memory_of(data), faults))
    found = host(faults)
    if found[NOT_FINITE]:
        fail(ValueError, "weight holds a number that is not finite in float32, which {} cannot store", name)
    if found[OVERFLOWS]:
        what = (
            "a block whose scale overflows float16"
            if FORMATS[name].is_quantized
            else "a number that is too large"
        )
        fail(ValueError, "weight holds {}, so {} cannot store it", what, name)
    return assembled(seal(data) if on_host else gpu().export(data), name, weight.shape)


def _from_blocks(rows: np.ndarray, name: str | None) -> PackedWeight:
    if name is None:
        fitting = [other for other in ("int8", "int4") if _were_quantized_to(other, rows)]
        if len(fitting) != 1:
            fail(
                ValueError,
                "weight holds bytes: give their format, such as 'int8' for Q8_0 or 'int4' for Q4_0",
            )
        name = fitting[0]
    format = FORMATS[name]
    if rows.shape[1] % format.block_bytes:
        fail(
            ValueError,
            "weight has rows of {} bytes, but {} has blocks of {}",
            rows.shape[1],
            name,
            format.block_bytes,
        )
    if format.is_quantized and not np.isfinite(rows.view("<f2")[:, :: format.block_bytes // 2]).all():
        fail(ValueError, "weight holds a block whose scale is not finite, so its format may not be {}", name)
    return from_rows(rows, name, (len(rows), rows.shape[1] // format.block_bytes * format.step))


def _were_quantized_to(name: str, rows: np.ndarray) -> bool:
    """Whether the first blocks reach the format's last level, as each does unless its scale is 0."""
    if rows.shape[1] % FORMATS[name].block_bytes:
        return False
    blocks = rows.reshape(-1, FORMATS[name].block_bytes)[:4096]
    levels = blocks[blocks.view("<f2")[:, 0] != 0, 2:]
    is_last = (levels == 127) | (levels == 129) if name == "int8" else (levels < 16) | (levels % 16 == 0)
    return bool(is_last.any(axis=1).all())


@public_function
def unpack(packed: Floats, *, out: Out = None) -> Array:
    """The float32 ``(out, in)`` array that a `PackedWeight` stands for."""
    fail(TypeError, "packed must be a PackedWeight, not an array")


@packed_form(unpack)
def _unpack(packed: Bytes, *, format: FormatName = "float32", shape: Ints = (), out: Out = None) -> Array:
    y = result(out, shape, packed, np.float32)
    take_rows(Packed(packed, format, shape), None, y)
    return y
