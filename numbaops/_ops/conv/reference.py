"""Convolution and its transpose, in NumPy: one matrix product for each tap of the window."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["conv1d", "conv2d", "conv_transpose2d"]


def _mixed(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply ``(groups, out, in)`` matrices to the channels of each pixel."""
    (n, _, height, width), (groups, outputs, inputs) = x.shape, matrix.shape
    return (matrix @ x.reshape(n, groups, inputs, height * width)).reshape(n, groups * outputs, height, width)


def _with_bias(y: np.ndarray, bias: ArrayLike | None) -> np.ndarray:
    return y if bias is None else y + np.asarray(bias, np.float64)[:, None, None]


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> np.ndarray:
    x, weight = np.asarray(x, np.float64), np.asarray(weight, np.float64)
    (sh, sw), (dh, dw) = np.broadcast_to(stride, 2), np.broadcast_to(dilation, 2)
    reach = np.multiply((dh, dw), np.subtract(weight.shape[2:], 1))
    if isinstance(padding, str):
        total = reach * (padding == "same")
    else:
        total = 2 * np.broadcast_to(padding, 2)
    x = np.pad(x, [(0, 0), (0, 0), *zip(total // 2, total - total // 2)])
    height, width = x.shape[2:] - reach
    filters = weight.reshape(groups, len(weight) // groups, *weight.shape[1:])
    y: Any = sum(
        _mixed(x[:, :, u * dh : u * dh + height : sh, v * dw : v * dw + width : sw], filters[..., u, v])
        for u, v in np.ndindex(weight.shape[2:])
    )
    return _with_bias(y, bias)


def conv1d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> np.ndarray:
    padding = padding if isinstance(padding, str) else np.append(0, padding)
    return conv2d(np.expand_dims(x, 2), np.expand_dims(weight, 2), bias, stride, padding, dilation, groups)[
        :, :, 0
    ]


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
    x, weight = np.asarray(x, np.float64), np.asarray(weight, np.float64)
    s, p, d = (np.broadcast_to(option, 2) for option in (stride, padding, dilation))
    extent = np.subtract(x.shape[2:], 1) * s + 1
    whole = extent + d * np.subtract(weight.shape[2:], 1)
    size = whole - 2 * p + output_padding if output_size is None else np.broadcast_to(output_size, 2)
    y = np.zeros((len(x), weight.shape[1] * groups, *np.maximum(whole, p + size)))
    filters = weight.reshape(groups, len(weight) // groups, *weight.shape[1:]).swapaxes(1, 2)
    for u, v in np.ndindex(weight.shape[2:]):
        top, left = d * (u, v)
        y[:, :, top : top + extent[0] : s[0], left : left + extent[1] : s[1]] += _mixed(x, filters[..., u, v])
    return _with_bias(y[:, :, p[0] : p[0] + size[0], p[1] : p[1] + size[1]], bias)
