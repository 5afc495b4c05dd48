"""The LLVM code of loads and stores that touch only some lanes of a vector, of any width."""

from typing import Any

from llvmlite import ir

from .._compiler.host import STORES_UNDER_MASK
from .._compiler.numba_compat import cgutils
from .._compiler.value import I32, call


def _lane_bytes(vector: Any) -> int:
    return {"float": 4, "double": 8}.get(str(vector.element)) or vector.element.width // 8


def _intrinsic(builder: Any, kind: str, vector: Any, pointer: Any) -> tuple[str, list[Any]]:
    """The name of a masked operation, and its operands for the address and the alignment."""
    size, byte, scattered = _lane_bytes(vector), cgutils.voidptr_t, isinstance(pointer.type, ir.VectorType)
    lanes = f"v{vector.count}"
    lane = f"{'i' if isinstance(vector.element, ir.IntType) else 'f'}{8 * size}"
    address = builder.bitcast(pointer, ir.VectorType(byte, vector.count) if scattered else byte)
    return f"llvm.masked.{kind}.{lanes}{lane}.{lanes * scattered}p0", [address, I32(size)]


def as_mask(builder: Any, bits: Any, count: int) -> Any:
    """The low `count` bits of an integer, as a vector of booleans."""
    return builder.bitcast(builder.trunc(bits, ir.IntType(count)), ir.VectorType(ir.IntType(1), count))


def masked_read(builder: Any, kind: str, vector: Any, pointer: Any, mask: Any) -> Any:
    """A ``"load"`` or a ``"gather"`` of the type `vector`, with zeros where `mask` is false."""
    name, place = _intrinsic(builder, kind, vector, pointer)
    return call(builder, name, vector, [*place, mask, vector(None)])


def masked_write(builder: Any, kind: str, value: Any, pointer: Any, mask: Any) -> None:
    """A ``"store"`` or a ``"scatter"`` of the lanes of `value` where `mask` is true."""
    name, place = _intrinsic(builder, kind, value.type, pointer)
    call(builder, name, ir.VoidType(), [value, *place, mask])


def lanes_from(builder: Any, value: Any, start: int, count: int) -> Any:
    """``value[start : start + count]``, as a narrower vector."""
    return builder.shuffle_vector(value, value, ir.VectorType(I32, count)(list(range(start, start + count))))


def store_first(builder: Any, value: Any, pointer: Any, bits: Any) -> None:
    """Store the leading lanes of `value`, as many as there are set `bits`.

    Without `STORES_UNDER_MASK` that must be fewer than all of them.
    """
    count = value.type.count
    if STORES_UNDER_MASK:
        return masked_write(builder, "store", value, pointer, as_mask(builder, bits, count))
    # A half, a quarter and so on, by the binary digits of the number of lanes.
    wanted, pointer = builder.ctpop(bits), builder.bitcast(pointer, value.type.element.as_pointer())
    while count := count // 2:
        part, before = builder.and_(wanted, wanted.type(count)), builder.block
        low = lanes_from(builder, value, 0, count)
        with builder.if_then(cgutils.is_not_null(builder, part)):
            builder.store(low, builder.bitcast(pointer, low.type.as_pointer()), align=_lane_bytes(low.type))
            high, stored = lanes_from(builder, value, count, count), builder.block
        value = builder.phi(low.type)
        value.add_incoming(low, before)
        value.add_incoming(high, stored)
        pointer = builder.gep(pointer, [part])
