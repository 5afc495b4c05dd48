"""Pooling."""

import numpy as np

from .calls import asv_suite
from .lazy import F, jax
from .rows import Row, extra, normal, op

ROWS = [
    Row(
        "max_pool2d 3 stride 2 (8,64,112,112)",
        "vision",
        [normal(8, 64, 112, 112)],
        op("max_pool2d", 3, 2, 1),
        torch=lambda x: F.max_pool2d(x, 3, 2, 1),
        jax=lambda x: jax.lax.reduce_window(
            x, -np.inf, jax.lax.max, (1, 1, 3, 3), (1, 1, 2, 2), ((0, 0), (0, 0), (1, 1), (1, 1))
        ),
        bytes=10 * 8 * 64 * 112 * 112,
    ),
    Row(
        "avg_pool2d 2 (8,64,56,56)",
        "vision",
        [normal(8, 64, 56, 56)],
        op("avg_pool2d", 2),
        torch=lambda x: F.avg_pool2d(x, 2),
        jax=lambda x: x.reshape(8, 64, 28, 2, 28, 2).mean((3, 5)),
        bytes=10 * 8 * 64 * 56 * 56,
    ),
    extra(
        "adaptive_avg_pool2d",
        normal(32, 512, 7, 7),
        output_size=1,
        torch=lambda x: F.adaptive_avg_pool2d(x, 1),
        jax=lambda x: x.mean((2, 3), keepdims=True),
    ),
]
Suite = asv_suite(ROWS)
