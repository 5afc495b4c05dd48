"""Reductions."""

from typing import Any

import numpy as np

from .calls import asv_suite
from .lazy import jax, jnp, special, torch
from .rows import Row, extra, normal, op, uniform

X, X_BYTES = normal(4096, 1024), 4 * 4096 * 1024
IMAGES, IMAGES_BYTES = normal(32, 256, 28, 28), 4 * 32 * 256 * 28 * 28


def numpy_average(x: np.ndarray, w: np.ndarray) -> Any:
    y = np.average(x, 1, w)
    return y, lambda g: (np.outer(g, w / w.sum()), (g @ x - g @ y) / w.sum())


def numpy_max(x: np.ndarray) -> Any:
    first = np.arange(len(x)), x.argmax(1)

    def pullback(grad: np.ndarray) -> np.ndarray:
        dx = np.zeros_like(x)
        dx[first] = grad
        return dx

    return x[first], pullback


def over_rows(name: str, passes: int, **peers: Any) -> Row:
    return Row(f"{name} (4096,1024) over 1", "core", [X], op(name, axis=1), bytes=passes * X_BYTES, **peers)


def spread(grad: np.ndarray, axis: Any, x: np.ndarray) -> np.ndarray:
    return np.broadcast_to(np.expand_dims(grad, axis), x.shape).copy()


FACTORS = uniform(4096, 1024, low=0.95, high=1.05)

ROWS = [
    *(
        Row(
            f"mean (32,256,28,28) over {str(axis).replace(' ', '')}",
            "core",
            [IMAGES],
            op("mean", axis=axis),
            torch=lambda x, axis=axis: x.mean(axis),
            jax=lambda x, axis=axis: x.mean(axis),
            numpy=lambda x, axis=axis: (x.mean(axis), lambda g: spread(g * (g.size / x.size), axis, x)),
            bytes=2 * IMAGES_BYTES,
        )
        for axis in ((2, 3), 1)
    ),
    # PyTorch's gradient of a sum is a broadcast view: it writes nothing.
    Row(
        "sum (4096,1024) over 0",
        "core",
        [X],
        op("sum", axis=0),
        torch=lambda x: x.sum(0),
        jax=lambda x: x.sum(0),
        numpy=lambda x: (x.sum(0), lambda g: spread(g, 0, x)),
        bytes=2 * X_BYTES,
    ),
    Row(
        "average (4096,1024) over 1, weighted",
        "core",
        [X, lambda rng: 1, uniform(1024, low=0.5)],
        op("average"),
        torch=lambda x, _, w: x @ w / w.sum(),
        jax=lambda x, _, w: jnp.average(x, 1, w),
        numpy=lambda x, _, w: numpy_average(x, w),
        bytes=3 * X_BYTES,
    ),
    over_rows(
        "var",
        3,
        torch=lambda x: x.var(1, correction=0),
        jax=lambda x: x.var(1),
        numpy=lambda x: (x.var(1), lambda g: (x - x.mean(1, keepdims=True)) * (g[:, None] / 512)),
    ),
    over_rows(
        "norm",
        3,
        torch=lambda x: torch.linalg.vector_norm(x, dim=1),
        jax=lambda x: jnp.linalg.norm(x, axis=1),
        numpy=lambda x: (y := np.linalg.norm(x, axis=1), lambda g: x * (g / y)[:, None]),
    ),
    over_rows("max", 2, torch=lambda x: x.max(1).values, jax=lambda x: x.max(1), numpy=numpy_max),
    over_rows(
        "logsumexp",
        3,
        torch=lambda x: x.logsumexp(1),
        jax=lambda x: jax.nn.logsumexp(x, 1),
        numpy=lambda x: (y := special.logsumexp(x, 1), lambda g: g[:, None] * np.exp(x - y[:, None])),
    ),
    extra("min", X, axis=1, torch=lambda x: x.min(1).values),
    extra("std", X, axis=1, torch=lambda x: x.std(1, correction=0)),
    extra("squared_norm", X, axis=1, torch=lambda x: x.square().sum(1)),
    extra("sum_to", X, shape=(1, 1024), torch=lambda x: x.sum_to_size(1, 1024)),
    extra("cumsum", X, torch=lambda x: x.cumsum(-1)),
    extra("prod", FACTORS, axis=1, torch=lambda x: x.prod(1), jax=lambda x: x.prod(1)),
    extra("cumprod", FACTORS, torch=lambda x: x.cumprod(-1)),
    extra("logcumsumexp", X, torch=lambda x: x.logcumsumexp(-1)),
    extra("argmax", X, axis=1, forward=True, torch=lambda x: x.argmax(1)),
    extra("argmin", X, axis=1, forward=True, torch=lambda x: x.argmin(1)),
]
Suite = asv_suite(ROWS)
