"""The dtype of a call, and those in which its arrays reach the front."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._compiler.halves import is_float, is_half, working
from .kinds import ArrayKind

FLOAT32, FLOAT64, INT64, UINT8, BOOL = map(np.dtype, (np.float32, np.float64, np.int64, np.uint8, bool))


def holds_data(kind: ArrayKind, dtype: Any) -> bool:
    """Whether an argument with this dtype takes part in choosing the call's."""
    return kind.holds == "floats" or (kind.holds == "targets" and is_float(dtype))


def common_dtype(dtypes: Sequence[Any]) -> Any:
    """The widest of `dtypes`. Integers count as float64, and float16 with bfloat16 as float32."""
    width = max([dtype.itemsize if is_float(dtype) else 8 for dtype in dtypes], default=8)
    if width == 2 and len({dtype.type for dtype in dtypes}) == 1:
        return np.dtype(dtypes[0].type)
    return FLOAT64 if width == 8 else FLOAT32


class CallDtypes(NamedTuple):
    result: Any
    """The dtype that the caller gets."""
    kept: frozenset[str]
    """The parameters whose arrays the kernels read or write in half precision."""

    def of(self, name: str, kind: ArrayKind, dtype: Any) -> Any:
        """What an argument with this dtype is converted to."""
        if not holds_data(kind, dtype):
            return np.dtype(kind.dtype)
        return np.dtype(dtype.type) if name in self.kept and is_half(dtype) else working(self.result)


def call_dtypes(
    function: Any, data: list[tuple[ArrayKind, Any]], may_keep: bool, on_gpu: bool = False
) -> CallDtypes:
    """For a call of a `Function`. `data` has the kind and dtype of each array that `holds_data`.

    The arrays that it updates decide, or else all do. A front gives its result the dtype of its first data,
    and each gradient that of its input. So beside float32, only a forward's other data stays as it is.
    """
    result = common_dtype([dtype for kind, dtype in data if kind.in_place] or [dtype for _, dtype in data])
    if not (may_keep and (function.halves is True or (function.halves and on_gpu))) or result == FLOAT64:
        return CallDtypes(result, frozenset())
    names = [name for name, kind in function.arrays.items() if kind.holds in ("floats", "targets")]
    return CallDtypes(result, frozenset(names if is_half(result) else [] if "grad" in names else names[1:]))
