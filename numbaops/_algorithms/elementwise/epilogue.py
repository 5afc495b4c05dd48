"""Epilogues: an expression that a kernel applies to each block of its result while that is in cache.

An epilogue is a `fused` task, which the kernel calls by address. So no kernel compiles again for a new one.
"""

from typing import Any

from numba import types

from ..._compiler.extend import Resolved, primitive
from ..._compiler.native import call_task
from ..._compiler.numba_compat import cgutils
from ..._compiler.python_entry import WORD
from ..._lang import Array, Expression, Strided, address_of, inline
from .fused import ADJACENT, Operand, fused_task

NO_EPILOGUE = 0


def epilogue_of(expression: Expression, dtype: Any) -> int:
    """The epilogue ``y = expression(y, other)``, where `other` is an array laid out as `y` is."""
    return fused_task(expression, (Operand(dtype.name, ADJACENT),) * 3, 0)


@primitive
def _run_one_item(task: Any, words: Any) -> Resolved:
    def emit(context: Any, builder: Any, values: list[Any]) -> None:
        packed = builder.ptrtoint(cgutils.alloca_once_value(builder, values[1]), WORD)
        call_task(builder, values[0], packed, WORD(0), WORD(1))

    return types.none, emit


@inline
def apply_epilogue(epilogue: int, block: Strided, y: Array, other: Array) -> None:
    """`block` is a matrix with contiguous rows, inside `y`."""
    if epilogue != NO_EPILOGUE:
        (rows, length), (down, across) = block.shape, block.strides
        if down == length * across:
            rows, length = 1, rows * length
        own = address_of(block), down, across
        beside = address_of(block) - address_of(y) + address_of(other), down, across
        _run_one_item(epilogue, (length, rows, length, rows, 1, 1) + own + beside + own + (0,))
