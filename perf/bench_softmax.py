"""Softmax and its logarithm."""

import math

import numpy as np

from .calls import asv_suite
from .lazy import jax, special, torch
from .rows import Row, label, normal, op

IN_NUMPY = {
    "softmax": lambda x: (y := special.softmax(x, 1), lambda g: y * (g - (g * y).sum(1, keepdims=True))),
    "log_softmax": lambda x: (
        y := special.log_softmax(x, 1),
        lambda g: g - np.exp(y) * g.sum(1, keepdims=True),
    ),
}


def softmax_row(name: str, *shape: int) -> Row:
    size = math.prod(shape)
    return Row(
        f"{name} {label(*shape)} over 1",
        "core",
        [normal(*shape)],
        op(name, axis=1),
        torch=lambda x: getattr(torch, name)(x, 1),
        jax=lambda x: getattr(jax.nn, name)(x, 1),
        numpy=IN_NUMPY[name],
        bytes=20 * size if size >= 2**20 else None,
    )


ROWS = [
    *(softmax_row(name, *shape) for name in IN_NUMPY for shape in [(32, 10), (4096, 256), (700, 10000)]),
    softmax_row("softmax", 8, 21, 128, 128),
]
Suite = asv_suite(ROWS)
