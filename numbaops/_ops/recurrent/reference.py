"""Recurrent cells, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

__all__ = ["gru", "lstm", "lstm_cell", "qrnn_pool"]


def lstm_cell(gates: ArrayLike, c: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    i, f, g, o = np.split(np.asarray(gates, np.float64), 4, axis=1)
    c_next = expit(f) * np.asarray(c, np.float64) + expit(i) * np.tanh(g)
    return expit(o) * np.tanh(c_next), c_next


def lstm(
    x: ArrayLike,
    h0: ArrayLike | None,
    c0: ArrayLike | None,
    w_ih: ArrayLike,
    w_hh: ArrayLike,
    bias: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    reverse: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    x, w_ih, w_hh = (np.asarray(array, np.float64) for array in (x, w_ih, w_hh))
    output = np.zeros((*x.shape[:2], w_hh.shape[1]))
    h, c = (
        np.zeros(output.shape[1:]) if state is None else np.array(state, np.float64) for state in (h0, c0)
    )
    projected = x @ w_ih.T + np.asarray(0 if bias is None else bias)
    for t in range(len(x))[:: -1 if reverse else 1]:
        running = slice(None) if lengths is None else t < np.asarray(lengths)
        h[running], c[running] = lstm_cell(projected[t, running] + h[running] @ w_hh.T, c[running])
        output[t, running] = h[running]
    return output, h, c


def qrnn_pool(f: ArrayLike, z: ArrayLike, c0: ArrayLike | None = None) -> np.ndarray:
    f, z, state = (np.asarray(array, np.float64) for array in (f, z, 0 if c0 is None else c0))
    c = np.empty(f.shape)
    for t in range(len(f)):
        c[t] = state = f[t] * state + (1 - f[t]) * z[t]
    return c


def gru(
    x: ArrayLike,
    h0: ArrayLike | None,
    w_ih: ArrayLike,
    w_hh: ArrayLike,
    b_ih: ArrayLike | None = None,
    b_hh: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    reverse: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    x, w_ih, w_hh, b_ih, b_hh = (
        np.asarray(0 if a is None else a, np.float64) for a in (x, w_ih, w_hh, b_ih, b_hh)
    )
    output = np.zeros((*x.shape[:2], w_hh.shape[1]))
    h = np.zeros(output.shape[1:]) if h0 is None else np.array(h0, np.float64)
    for t in range(len(x))[:: -1 if reverse else 1]:
        running = slice(None) if lengths is None else t < np.asarray(lengths)
        a, b = np.split(x[t, running] @ w_ih.T + b_ih, 3, 1), np.split(h[running] @ w_hh.T + b_hh, 3, 1)
        r, z = expit(a[0] + b[0]), expit(a[1] + b[1])
        output[t, running] = h[running] = (1 - z) * np.tanh(a[2] + r * b[2]) + z * h[running]
    return output, h
