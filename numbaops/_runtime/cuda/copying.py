"""Copies and fills on the device, for any strides, rank and real dtype."""

from typing import Any

import numpy as np

from ..._compiler.halves import is_real
from ..._lang.primitives import identity
from ..device_array import DeviceArray, OnGpu
from .collectives import divide, grid_range
from .compiler import cuda
from .launching import launch_flat
from .transfers import allocate, constant, download_contiguous

_RANK_STEP = 4
"""Ranks above 1 are padded to a multiple of this, to keep specialisations few."""


@cuda.jit(device=True)
def _offset(index: int, shape: Any, layout: Any) -> int:
    """Where the element at `index`, in C order, lies in a span."""
    offset, steps = layout
    for axis in range(len(shape) - 1, 0, -1):
        index, coordinate = divide(index, shape[axis])
        offset += coordinate * steps[axis]
    return offset + index * steps[0]


@cuda.jit
def _copy(n: int, shape: Any, target: Any, target_layout: Any, source: Any, source_layout: Any) -> None:
    """The formula widens half precision, which converts to nothing but float32."""
    for i in grid_range(n):
        target[_offset(i, shape, target_layout)] = identity(source[_offset(i, shape, source_layout)])


@cuda.jit
def _fill(n: int, shape: Any, target: Any, layout: Any, value: Any) -> None:
    for i in grid_range(n):
        target[_offset(i, shape, layout)] = value


def fill(target: DeviceArray, value: Any) -> None:
    """Set every element of `target`."""
    _check_target(target)
    element = np.array(value, target.dtype)
    if not target.flags.aligned:
        assign(target, constant(element, target))
    elif target.size:
        target = _as_unsigned(target)
        launch_flat(_fill, target.size, target.size, *_spans(target), element.view(target.dtype)[()])


def assign(target: OnGpu, source: OnGpu) -> None:
    """``target[...] = source``, also when the two overlap."""
    source = DeviceArray.wrap(source)
    _check_target(target)
    _check_dtype(source)
    if source.overlaps(target):
        source = duplicate(source)
    source = source.broadcast_to(target.shape)
    if not target.size:
        return
    if _is_plain(source) and _is_plain(target):
        _convert(target, source)
    elif _native(source) == _native(target):
        _convert(_as_bytes(target), _as_bytes(source))
    elif _is_plain(source):
        assign(target, astype(source, _native(target)))
    else:
        assign(target, astype(source, _native(source)))


def duplicate(array: DeviceArray, dtype: Any = None) -> DeviceArray:
    """A C-contiguous copy, by default with the same dtype."""
    result = allocate(array.shape, array.dtype if dtype is None else dtype, array)
    assign(result, array)
    return result


def astype(array: OnGpu, dtype: Any) -> DeviceArray:
    """A C-contiguous, aligned array of `dtype`: `array` itself, if it already is one."""
    ready = array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned
    return array if ready else duplicate(array, dtype)


def download(array: DeviceArray) -> np.ndarray:
    """A C-contiguous host copy. Waits for the stream."""
    return download_contiguous(astype(array, _native(array)))


def _convert(target: DeviceArray, source: DeviceArray) -> None:
    if source.dtype == target.dtype:
        source, target = _as_unsigned(source), _as_unsigned(target)
    launch_flat(_copy, target.size, target.size, *_spans(target, source))


def _spans(*arrays: DeviceArray) -> list[Any]:
    """A shape with as few axes as possible; then, per array, its flat memory and its layout there."""
    axes: list[tuple[int, list[int]]] = []
    for axis, length in enumerate(arrays[0].shape):
        steps = [array.strides[axis] // array.itemsize for array in arrays]
        if axes and axes[-1][1] == [step * length for step in steps]:
            axes[-1] = axes[-1][0] * length, steps
        elif length > 1:
            axes.append((length, steps))
    padding = 1 - len(axes) if len(axes) <= 1 else -len(axes) % _RANK_STEP
    axes = [(1, [0] * len(arrays))] * padding + axes
    result: list[Any] = [tuple(length for length, _ in axes)]
    for k, array in enumerate(arrays):
        low, high = array.bounds
        result.append(
            array.restride([(high - low) // array.itemsize], None, array.dtype, low - array.address)
        )
        result.append(((array.address - low) // array.itemsize, tuple(steps[k] for _, steps in axes)))
    return result


def _check_dtype(array: DeviceArray) -> None:
    if not is_real(array.dtype):
        raise TypeError(f"device copies take booleans, integers and floats up to 64 bits, got {array.dtype}")


def _check_target(target: DeviceArray) -> None:
    _check_dtype(target)
    if not target.flags.writeable:
        raise ValueError("the destination device array is read-only")


def _native(array: DeviceArray) -> Any:
    return array.dtype.newbyteorder("=")


def _is_plain(array: DeviceArray) -> bool:
    return array.flags.aligned and array.dtype.isnative


def _as_unsigned(array: DeviceArray) -> DeviceArray:
    return array.view(f"u{array.itemsize}")


def _as_bytes(array: DeviceArray) -> DeviceArray:
    """`array` with a last axis over each element's bytes, in native order."""
    each = array.restride((*array.shape, array.itemsize), (*array.strides, 1), np.uint8)
    return each if array.dtype.isnative else each[..., ::-1]
