"""The ways in which users hold an array. Each function returns equal values in new memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._compiler.halves import is_float


def contiguous(x: np.ndarray) -> np.ndarray:
    """A clean C-ordered copy."""
    return np.array(x, order="C")


def fortran(x: np.ndarray) -> np.ndarray:
    """The first axis varies fastest."""
    return np.array(x, order="F")


def transposed(x: np.ndarray) -> np.ndarray:
    """A view whose last two axes are swapped in memory."""
    return contiguous(x) if x.ndim < 2 else contiguous(x.swapaxes(-1, -2)).swapaxes(-1, -2)


def stepped(x: np.ndarray) -> np.ndarray:
    """Every other element along the first and last axes, with NaN in the gaps of a floating array."""
    steps = [2 if axis in (0, x.ndim - 1) else 1 for axis in range(x.ndim)]
    base = np.full([n * step for n, step in zip(x.shape, steps)], np.nan if is_float(x.dtype) else 1, x.dtype)
    index: Any = (*(slice(None, None, step) for step in steps), ...)
    view = base[index]
    view[...] = x
    return view


def reversed_strides(x: np.ndarray) -> np.ndarray:
    """Every stride is negative."""
    return np.flip(contiguous(np.flip(x))) if x.ndim else contiguous(x)


def read_only(x: np.ndarray) -> np.ndarray:
    """A copy that cannot be written."""
    copy = contiguous(x)
    copy.flags.writeable = False
    return copy


def big_endian(x: np.ndarray) -> np.ndarray:
    """The most significant byte comes first."""
    return x.astype(x.dtype.newbyteorder(">"))


def _shifted(x: np.ndarray, shift: int) -> np.ndarray:
    view = np.empty(x.nbytes + shift, np.uint8)[shift:].view(x.dtype).reshape(x.shape)
    view[...] = x
    return view


def unaligned(x: np.ndarray) -> np.ndarray:
    """The data starts at an odd address."""
    return _shifted(x, 1)


def offset(x: np.ndarray) -> np.ndarray:
    """The data is aligned for its dtype, but starts one element into its buffer, off a vector boundary."""
    return _shifted(x, x.itemsize)


LAYOUTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "contiguous": contiguous,
    "fortran": fortran,
    "transposed": transposed,
    "stepped": stepped,
    "reversed": reversed_strides,
    "read_only": read_only,
    "big_endian": big_endian,
    "unaligned": unaligned,
    "offset": offset,
}
