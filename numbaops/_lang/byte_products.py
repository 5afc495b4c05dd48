"""Exact sums of products of bytes, four to each int32 lane, by the best instructions that the CPU has.

::

    total = plus_byte_products(total, as_operand(weights, is_nibbles), levels)

Each lane of `weights` and of `levels` holds four bytes. A level lies in [-127, 127]. A weight is a signed
byte, and counts as `BYTE_OFFSET` more; or with `is_nibbles`, it lies in [0, 15].
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir

from .._compiler.host import IS_ARM, LANES, REGISTER_BYTES, has_feature
from .._compiler.value import I32, Value, call
from .masked_memory import lanes_from

_HAS_VNNI = has_feature("avx512vnni" if REGISTER_BYTES == 64 else "avxvnni")
_HAS_SDOT = IS_ARM and has_feature("dotprod")
_HAS_MADDUBS = has_feature("avx512bw" if REGISTER_BYTES == 64 else "avx2")

BYTE_OFFSET = 128 if _HAS_VNNI else 0
"""VNNI multiplies unsigned bytes by signed ones."""
SPARE_REGISTERS = 2 if _HAS_VNNI or _HAS_SDOT else 4
"""What a product needs besides its sums and its weights."""

_REGISTER_LANES = REGISTER_BYTES // 4
_WORDS = ir.VectorType(I32, _REGISTER_LANES)
_SHORTS = ir.VectorType(ir.IntType(16), REGISTER_BYTES // 2)
_BYTES = ir.VectorType(ir.IntType(8), REGISTER_BYTES)

Operand = tuple[Value, bool]


def as_operand(weights: Value, is_nibbles: bool) -> Operand:
    return weights ^ -0x7F7F7F80 if BYTE_OFFSET and not is_nibbles else weights, is_nibbles


def plus_byte_products(total: Value, operand: Operand, levels: Value) -> Value:
    weights, is_nibbles = operand
    if _HAS_VNNI:
        return _by_registers(_vnni, total, weights, levels)
    if _HAS_SDOT:
        return _by_registers(_sdot, total, weights, levels)
    if _HAS_MADDUBS:
        return total + _by_registers(_unsigned_products if is_nibbles else _signed_products, weights, levels)
    return sum(((weights << up >> 24) * (levels << up >> 24) for up in range(0, 32, 8)), total)


def _by_registers(function: Callable[..., Any], *operands: Value) -> Value:
    builder = operands[0].builder
    parts = [
        function(builder, *[lanes_from(builder, x.llvm, start, _REGISTER_LANES) for x in operands])
        for start in range(0, LANES, _REGISTER_LANES)
    ]
    order = ir.VectorType(I32, LANES)(list(range(LANES)))
    return operands[0].holding(builder.shuffle_vector(parts[0], parts[-1], order))


def _vnni(builder: Any, total: Any, *factors: Any) -> Any:
    typ = _BYTES if binding.llvm_version_info >= (22,) else _WORDS
    name = f"llvm.x86.avx512.vpdpbusd.{8 * REGISTER_BYTES}"
    return call(builder, name, _WORDS, [total, *(builder.bitcast(x, typ) for x in factors)])


def _sdot(builder: Any, total: Any, *factors: Any) -> Any:
    bytes_ = [builder.bitcast(x, _BYTES) for x in factors]
    return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", _WORDS, [total, *bytes_])


def _unsigned_products(builder: Any, weights: Any, levels: Any) -> Any:
    """Pairs of products are summed in 16 bits, which is enough for weights up to 128."""
    pairs, quads = "avx2.pmadd.ub.sw", "avx2.pmadd.wd"
    if REGISTER_BYTES == 64:
        pairs, quads = "avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"
    shorts = call(
        builder, f"llvm.x86.{pairs}", _SHORTS, [builder.bitcast(x, _BYTES) for x in (weights, levels)]
    )
    return call(builder, f"llvm.x86.{quads}", _WORDS, [shorts, _SHORTS([1] * _SHORTS.count)])


def _signed_products(builder: Any, weights: Any, levels: Any) -> Any:
    """Each weight gives its sign to its level."""
    weights, levels = (builder.bitcast(x, _BYTES) for x in (weights, levels))
    is_negative = builder.icmp_signed("<", weights, _BYTES(None))
    magnitudes, signed = (builder.select(is_negative, builder.neg(x), x) for x in (weights, levels))
    if REGISTER_BYTES == 32:
        signed = call(builder, "llvm.x86.avx2.psign.b", _BYTES, [levels, weights])
    return _unsigned_products(builder, magnitudes, signed)
