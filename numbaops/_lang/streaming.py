"""Non-temporal stores, which bypass the caches, for a result so large that it would evict the inputs.

An ordinary store first reads its line from memory. These do not, which saves a quarter of a copy's time.
"""

from typing import Any

from llvmlite import ir
from numba import types

from .._compiler.extend import Resolved, primitive
from .._compiler.host import CPU_NAME, IS_X86, LANES, LEVEL3_BYTES, PAGE, has_feature
from .._compiler.inline import inline
from .._compiler.signatures import Array
from .._compiler.system import CACHE_LINE, address_of
from .._compiler.value import I32, Value, call
from .spans import Span

SLOW_LAST_LEVEL = has_feature("avx512f") and not CPU_NAME.startswith("znver")
"""Intel's servers share that cache over a mesh, where a store costs as much as one to memory."""

STREAMING_BYTES = min(LEVEL3_BYTES // 2, 1 << 23 if SLOW_LAST_LEVEL else 1 << 25)


@inline
def streams(y: Array) -> bool:
    """Whether to `stream_store` into `y`, at spans that start at multiples of `LANES`."""
    return IS_X86 and address_of(y) % CACHE_LINE == 0 and y.size * y.itemsize >= STREAMING_BYTES


@inline
def hinders_streaming(x: Array | None, y: Array) -> bool:
    """Whether reading the input `x` would make non-temporal stores into `y` slow.

    If `x` is `y`, its lines are in the cache already. If `x` starts just before `y` modulo the page size,
    the processor mistakes each load for a read of an earlier store (4K aliasing) and waits for that
    store, which makes a kernel three times slower.
    """
    if x is None:
        return False
    gap = address_of(y) - address_of(x)
    return gap == 0 or 0 < gap % PAGE < 5 * CACHE_LINE


@inline
def streams_rows(y: Array, pitch: int, x: Array) -> bool:
    """Whether to `stream_store` into rows of `y` that start `pitch` apart, while reading `x`."""
    return streams(y) and pitch % LANES == 0 and not hinders_streaming(x, y)


@primitive
def _store_past_cache(y: Any, index: Any, value: Any) -> Resolved:
    def emit(context: Any, builder: Any, values: list[Any]) -> None:
        vector = Value.of(builder, value, values[2]).astype(y.dtype).broadcast().llvm
        first = builder.gep(context.make_array(y)(context, builder, values[0]).data, [values[1]])
        alignment = min(CACHE_LINE, LANES * y.dtype.bitwidth // 8)
        store = builder.store(vector, builder.bitcast(first, vector.type.as_pointer()), align=alignment)
        store.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))

    return types.none, emit


@inline
def stream_store(y: Array | None, j: Span, value: Any, streaming: bool) -> None:
    """``y[j] = value`` for a 1-D `y`, past the caches if `streaming`. Call `end_streaming` afterwards."""
    if y is not None:
        if streaming and j.full:
            _store_past_cache(y, j.start, value)
        else:
            y[j] = value


@primitive
def end_streaming() -> Resolved:
    """A store fence, so that a thread that sees this one finish also sees its non-temporal stores."""

    def emit(context: Any, builder: Any, values: list[Any]) -> None:
        if IS_X86:
            call(builder, "llvm.x86.sse.sfence", ir.VoidType(), [])

    return types.none, emit
