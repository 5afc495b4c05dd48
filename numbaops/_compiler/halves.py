"""float16 and bfloat16. Arrays store them, and kernels compute with them as float32.

bfloat16 is the dtype of `ml_dtypes`, which whoever holds such an array has imported already.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from .host import IS_ARM, has_feature
from .numba_compat import Conversion, from_dtype

I16 = ir.IntType(16)


def bfloat16() -> Any:
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError("a bfloat16 device array needs ml_dtypes: pip install ml_dtypes") from None
    return np.dtype(ml_dtypes.bfloat16)


def is_bfloat16(dtype: Any) -> bool:
    return dtype.type.__name__ == "bfloat16"


def is_half(dtype: Any) -> bool:
    return dtype.itemsize == 2 and is_float(dtype)


def is_float(dtype: Any) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def is_real(dtype: Any) -> bool:
    """Whether the ops take this NumPy dtype."""
    return (dtype.kind in "fiub" and dtype.itemsize <= 8) or is_bfloat16(dtype)


class Half(types.Type):
    """The Numba type of an element. Its 16 bits become a float32 wherever a number is needed."""

    bitwidth = 16

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == types.float32 else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.unsafe if isinstance(other, types.Number | Half) else None

    def widen(self, x: Any) -> Any:
        """The float32 `Value` that equals the uint16 `Value` `x`, read as this type."""
        if self == BFLOAT16:
            return (x.astype(types.int32) << 16).view(types.float32)
        return _by_instruction(x, "fpext", types.float32) if _has_instructions(x) else _from_float16(x)

    def narrow(self, x: Any) -> Any:
        """The uint16 `Value` with the bits that are nearest to the float `Value` `x`, ties to even."""
        if self == BFLOAT16:
            return _to_bfloat16(x.astype(types.float32))
        if x.is_single and _has_instructions(x):
            return _by_instruction(x, "fptrunc", types.uint16)
        return _to_float16(x)


FLOAT16, BFLOAT16 = Half("stored_float16"), Half("stored_bfloat16")
HALVES = {"float16": FLOAT16, "bfloat16": BFLOAT16}


@register_model(Half)
class _HalfModel(models.PrimitiveModel):
    def __init__(self, manager: Any, typ: Half) -> None:
        super().__init__(manager, typ, I16)


def element_type(dtype: Any) -> Any:
    """The Numba type of the elements of an array with this NumPy dtype."""
    return HALVES[dtype.name] if is_half(dtype) else from_dtype(dtype)


def working(dtype: Any) -> Any:
    """The dtype that elements of this one are computed in. Both are NumPy's, or both are Numba's."""
    if isinstance(dtype, np.dtype):
        return np.dtype(np.float32) if is_half(dtype) else dtype
    return types.float32 if isinstance(dtype, Half) else dtype


def _has_instructions(x: Any) -> bool:
    return x.on_gpu or IS_ARM or has_feature("f16c")


def _by_instruction(x: Any, name: str, dtype: Any) -> Any:
    def shaped(lane: Any) -> Any:
        return ir.VectorType(lane, x.llvm.type.count) if x.is_vector else lane

    builder, half = x.builder, shaped(ir.HalfType())
    if x.on_gpu:  # NVVM has no type for it
        ptx = ("cvt.f32.f16", "=f,h", ir.FloatType()) if name == "fpext" else ("cvt.rn.f16.f32", "=h,f", I16)
        converted = builder.asm(
            ir.FunctionType(ptx[2], [x.llvm.type]), f"{ptx[0]} $0, $1;", ptx[1], [x.llvm], False
        )
        return type(x)(builder, dtype, converted)
    if name == "fpext":
        return type(x)(builder, dtype, builder.fpext(builder.bitcast(x.llvm, half), shaped(ir.FloatType())))
    return type(x)(builder, dtype, builder.bitcast(builder.fptrunc(x.llvm, half), shaped(I16)))


def _select(condition: Any, a: Any, b: Any) -> Any:
    return a.holding(a.builder.select(condition.llvm, a.llvm, b.llvm))


def _to_bfloat16(x: Any) -> Any:
    pattern = x.view(types.uint32)
    rounded = pattern + (0x7FFF + (pattern >> 16 & 1))
    # A NaN whose set bits are all low would otherwise become infinite.
    return (_select(x != x, pattern | 0x400000, rounded) >> 16).astype(types.uint16)


_REBIAS = 2.0**112  # between the exponent biases, 127 and 15
_DROPPED_BITS = 13  # of float32's 23 fraction bits


def _from_float16(pattern: Any) -> Any:
    pattern = pattern.astype(types.int32)
    magnitude = (pattern & 0x7FFF) << _DROPPED_BITS
    finite = (magnitude.view(types.float32) * _REBIAS).view(types.int32)
    unsigned = _select((pattern & 0x7C00) == 0x7C00, magnitude | 0x7F800000, finite)
    return (unsigned | (pattern >> 15 << 31)).view(types.float32)


def _to_float16(x: Any) -> Any:
    fraction_bits, integer = (23, types.int32) if x.is_single else (52, types.int64)
    magnitude = _select(abs(x) < 65536.0, abs(x), x.constant(65536.0))  # which encodes as infinity
    binade = (magnitude.view(integer) >> fraction_bits << fraction_bits).view(x.dtype)
    # A sum with `shift` has float16's spacing in its last place, so the addition does the rounding.
    shift = _select(binade > 2.0**-14, binade, x.constant(2.0**-14)) * 2.0 ** (fraction_bits - 10)
    rounded = (magnitude + shift - shift).astype(types.float32)
    unsigned = (rounded * (1 / _REBIAS)).view(types.int32) >> _DROPPED_BITS
    unsigned = _select(x != x, unsigned.constant(0x7E00), unsigned)
    return _select(x.view(integer) < 0, unsigned | 0x8000, unsigned).astype(types.uint16)
