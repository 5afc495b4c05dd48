"""Integer indexing of arrays that may be absent, in CPU and CUDA kernels.

An absent array is None. Indexing by a span needs no helper: a load gives None, and a store does nothing.
"""

import operator
from typing import Any

from numba import types

from .extend import Resolved, primitive
from .numba_compat import signature


@primitive
def get(array: Any, index: Any) -> Resolved:
    """``array[index]``, or None if `array` is None."""
    if array == types.none:
        return types.none, lambda *_: None
    rank = array.ndim - (len(index) if isinstance(index, types.BaseTuple) else 1)
    typ = array.copy(ndim=rank, layout="C" if array.layout == "C" else "A") if rank else array.dtype
    return typ, lambda c, b, values: c.get_function(operator.getitem, signature(typ, array, index))(b, values)


@primitive
def put(array: Any, index: Any, value: Any) -> Resolved:
    """``array[index] = value``, or nothing if `array` is None."""
    if array == types.none:
        return types.none, lambda *_: None
    store = signature(types.none, array, index, value)
    return types.none, lambda context, builder, values: context.get_function(operator.setitem, store)(
        builder, values
    )
