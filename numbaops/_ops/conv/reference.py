"""Convolution, its transpose and patches, in NumPy: one slice for each tap of the window."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

__all__ = [
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "fold",
    "pixel_shuffle",
    "pixel_unshuffle",
    "unfold",
]


def _cut(x: Any, *bounds: Any) -> np.ndarray:
    """A view, given the arguments of `slice` for each of the last axes."""
    return x[..., *map(slice, *bounds)]


def _under_taps(x: np.ndarray, taps: Any, stride: Any, dilation: Any) -> dict[Any, np.ndarray]:
    """For each tap, the view of the padded `x` that it meets as the window slides."""
    rank = len(taps)
    steps, gaps = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    room = x.shape[-rank:] - gaps * np.subtract(taps, 1)
    return {tap: _cut(x, gaps * tap, gaps * tap + room, steps) for tap in np.ndindex(*taps)}


def _padded(x: ArrayLike, total: Any) -> np.ndarray:
    return np.pad(
        np.asarray(x, np.float64),
        [(0, 0)] * (np.ndim(x) - len(total)) + [*zip(total // 2, total - total // 2)],
    )


def _mixed(x: np.ndarray, matrix: np.ndarray, rank: int) -> np.ndarray:
    """Apply ``(groups, out, in)`` matrices to the channels of each pixel."""
    batch, sides, (groups, outputs, inputs) = x.shape[: -rank - 1], x.shape[-rank:], matrix.shape
    return (matrix @ x.reshape(*batch, groups, inputs, math.prod(sides))).reshape(
        *batch, groups * outputs, *sides
    )


def _with_bias(y: np.ndarray, bias: ArrayLike | None, rank: int) -> np.ndarray:
    return y if bias is None else y + np.expand_dims(np.asarray(bias, np.float64), tuple(range(1, rank + 1)))


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> np.ndarray:
    weight, rank = np.asarray(weight, np.float64), np.ndim(weight) - 2
    reach = np.multiply(dilation, np.subtract(weight.shape[2:], 1))
    total = reach * (padding == "same") if isinstance(padding, str) else 2 * np.broadcast_to(padding, rank)
    filters = weight.reshape(groups, len(weight) // groups, *weight.shape[1:])
    views = _under_taps(_padded(x, total), weight.shape[2:], stride, dilation)
    y: Any = sum(_mixed(view, filters[..., *tap], rank) for tap, view in views.items())
    return _with_bias(y, bias, rank)


def conv_transpose2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
    output_size: Any = None,
) -> np.ndarray:
    x, weight, rank = np.asarray(x, np.float64), np.asarray(weight, np.float64), np.ndim(weight) - 2
    s, p, d = (np.broadcast_to(option, rank) for option in (stride, padding, dilation))
    whole = np.subtract(x.shape[-rank:], 1) * s + d * np.subtract(weight.shape[2:], 1) + 1
    size = whole - 2 * p + output_padding if output_size is None else np.broadcast_to(output_size, rank)
    y = np.zeros((*x.shape[: -rank - 1], weight.shape[1] * groups, *np.maximum(whole, p + size)))
    filters = weight.reshape(groups, len(weight) // groups, *weight.shape[1:]).swapaxes(1, 2)
    for tap, view in _under_taps(_cut(y, whole), weight.shape[2:], s, d).items():
        view += _mixed(x, filters[..., *tap], rank)
    return _with_bias(_cut(y, p, p + size), bias, rank)


conv1d = conv3d = conv2d
conv_transpose1d = conv_transpose3d = conv_transpose2d


def unfold(
    x: ArrayLike, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> np.ndarray:
    views = _under_taps(
        _padded(x, 2 * np.broadcast_to(padding, 2)), np.broadcast_to(kernel_size, 2), stride, dilation
    )
    y = np.stack(list(views.values()), -3)
    return y.reshape(*y.shape[:-4], math.prod(y.shape[-4:-2]), math.prod(y.shape[-2:]))


def fold(
    x: ArrayLike, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> np.ndarray:
    x, taps, p = np.asarray(x, np.float64), np.broadcast_to(kernel_size, 2), np.broadcast_to(padding, 2)
    y = np.zeros((*x.shape[:-2], x.shape[-2] // taps.prod(), *(output_size + 2 * p)))
    for k, view in enumerate(_under_taps(y, taps, stride, dilation).values()):
        view += x[..., k :: taps.prod(), :].reshape(view.shape)
    return _cut(y, p, p + output_size)


def pixel_shuffle(x: ArrayLike, factor: int) -> np.ndarray:
    *batch, channels, height, width = np.shape(x)
    parts = np.asarray(x, np.float64).reshape(*batch, channels // factor**2, factor, factor, height, width)
    return np.einsum("...uvij->...iujv", parts).reshape(*parts.shape[:-4], height * factor, width * factor)


def pixel_unshuffle(x: ArrayLike, factor: int) -> np.ndarray:
    *batch, channels, height, width = np.shape(x)
    rows, columns = height // factor, width // factor
    parts = np.asarray(x, np.float64).reshape(*batch, channels, rows, factor, columns, factor)
    return np.einsum("...iujv->...uvij", parts).reshape(*batch, channels * factor**2, rows, columns)
