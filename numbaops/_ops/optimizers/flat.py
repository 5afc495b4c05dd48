"""One buffer for all of a model's arrays."""

import itertools
import math
from typing import Any

import numpy as np

from ..._compiler.errors import Rejected
from ..._compiler.halves import is_float
from ..._dispatch.convert import as_array
from ..._dispatch.front import empty, fail, placed
from ..._dispatch.kinds import INTEGERS, DType, kind_of
from ..._runtime import fill, gpu

__all__ = ["flat_views"]


def flat_views(shapes: Any, dtype: Any = np.float32, like: Any = None) -> tuple[Any, list[Any]]:
    """One zeroed 1-D buffer, and a view of it for each of `shapes`, in order and without gaps.

    Backward calls can write into the views with ``out=``, and then one optimizer step, one
    `clip_grad_norm` or one all-reduce on the buffer serves the whole model. `like` is any array on
    the device to use. This is set-up, and is called from Python only.

    Examples
    --------
    >>> flat, (weight, bias) = flat_views([(2, 2), (2,)])
    >>> bias[:] = 1
    >>> flat
    array([0., 0., 0., 0., 1., 1.], dtype=float32)
    """
    try:
        if not np.iterable(shapes):
            fail(TypeError, "shapes must be a list of shapes, not {!r}", shapes)
        shapes = [INTEGERS.convert("each length in shapes", shape) for shape in shapes]
        for shape in shapes:
            if min(shape, default=0) < 0:
                fail(ValueError, "shapes holds {}, which has a negative length", shape)
        dtype = np.dtype(kind_of(DType).convert("dtype", dtype))
        if not is_float(dtype) or dtype.itemsize > 8:
            fail(TypeError, "dtype must be float16, bfloat16, float32 or float64, not {}", dtype)
        bounds = [0, *itertools.accumulate(map(math.prod, shapes))]
        flat = empty((bounds[-1],), placed(None if like is None else as_array("like", like)), dtype)
    except Rejected as rejected:
        raise rejected.named("flat_views") from None
    fill(flat, 0)
    views = [flat[start:stop].reshape(shape) for shape, start, stop in zip(shapes, bounds, bounds[1:])]
    return (
        (flat, views)
        if type(flat) is np.ndarray
        else (gpu().export(flat), [gpu().export(view) for view in views])
    )
