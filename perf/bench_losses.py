"""Losses and metrics."""

from typing import Any

import numpy as np

from .calls import asv_suite
from .lazy import F, optax, special
from .rows import Row, extra, integers, label, normal, op, uniform

N = 2**20


def numpy_cross_entropy(logits: np.ndarray, target: np.ndarray) -> Any:
    log_probs, picked = special.log_softmax(logits, 1), (np.arange(len(target)), target)

    def pullback(grad: np.ndarray) -> np.ndarray:
        probs = np.exp(log_probs)
        probs[picked] -= 1
        return probs * (grad / len(target))

    return -log_probs[picked].mean(), pullback


ROWS = [
    *(
        Row(
            f"cross_entropy {label(n, classes)}",
            "core",
            [normal(n, classes), integers(n, high=classes)],
            op("cross_entropy"),
            torch=lambda x, t: F.cross_entropy(x, t),
            jax=lambda x, t: optax.softmax_cross_entropy_with_integer_labels(x, t).mean(),
            numpy=numpy_cross_entropy,
            bytes=12 * n * classes if n * classes >= N else None,
        )
        for n, classes in [(64, 10), (700, 10000)]
    ),
    Row(
        "binary_cross_entropy_with_logits 2^20",
        "core",
        [normal(N), uniform(N)],
        op("binary_cross_entropy_with_logits"),
        torch=lambda x, t: F.binary_cross_entropy_with_logits(x, t),
        jax=lambda x, t: optax.sigmoid_binary_cross_entropy(x, t).mean(),
        numpy=lambda x, t: ((np.logaddexp(x, 0) - x * t).mean(), lambda g: (special.expit(x) - t) * (g / N)),
        wrt=[0],
        bytes=20 * N,
    ),
    Row(
        "mse_loss 2^20",
        "core",
        [normal(N), normal(N)],
        op("mse_loss"),
        torch=lambda a, b: F.mse_loss(a, b),
        jax=lambda a, b: ((a - b) ** 2).mean(),
        numpy=lambda a, b: (np.square(d := a - b).mean(), lambda g: (da := d * (2 * g / N), -da)),
        bytes=24 * N,
    ),
    extra("nll_loss", normal(4096, 256), integers(4096, high=256), torch=lambda x, t: F.nll_loss(x, t)),
    extra("l1_loss", normal(N), normal(N), torch=lambda a, b: F.l1_loss(a, b)),
    extra("smooth_l1_loss", normal(N), normal(N), torch=lambda a, b: F.smooth_l1_loss(a, b)),
    extra("proxy_nca_loss", normal(256, 64, scale=0.125), normal(1000, 64), integers(256, high=1000)),
    extra("angular_loss", normal(256, 64, scale=0.125), normal(256, 64, scale=0.125)),
    extra(
        "accuracy",
        normal(4096, 256),
        integers(4096, high=256),
        forward=True,
        torch=lambda x, t: (x.argmax(1) == t).float().mean(),
    ),
    extra("r2_score", normal(65536, 16), normal(65536, 16), forward=True),
]
Suite = asv_suite(ROWS)
