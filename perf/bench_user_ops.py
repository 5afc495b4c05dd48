"""Ops that a user writes with `elementwise`, beside our own `gelu`."""

from typing import Any

import numpy as np

from .calls import asv_suite
from .lazy import F, jax, jnp, nb
from .peers import compiled
from .rows import Row, UserOp, label, normal, op, uniform

SHAPE = 8, 128, 4096
BYTES = 20 * 8 * 128 * 4096


def snake(x: Any, alpha: Any) -> Any:
    return x + np.sin(alpha * x) ** 2 / alpha


def mish(x: Any) -> Any:
    return x * np.tanh(nb.softplus(x))


def torch_snake(x: Any, alpha: Any) -> Any:
    return x + (alpha * x).sin() ** 2 / alpha


def torch_mish(x: Any) -> Any:
    return F.mish(x)


ROWS = [
    Row(
        f"Snake {label(*SHAPE)}, a gain per channel",
        "elementwise",
        [normal(*SHAPE), uniform(SHAPE[1], 1, low=0.5, high=2.0)],
        UserOp(snake),
        torch=torch_snake,
        torch_compile=compiled(torch_snake),
        jax=lambda x, alpha: x + jnp.sin(alpha * x) ** 2 / alpha,
        bytes=BYTES,
    ),
    Row(
        f"Mish {label(*SHAPE)}",
        "elementwise",
        [normal(*SHAPE)],
        UserOp(mish),
        torch=torch_mish,
        torch_compile=compiled(torch_mish),
        jax=lambda x: jax.nn.mish(x),
        bytes=BYTES,
    ),
    Row(f"our own gelu {label(*SHAPE)}", "elementwise", [normal(*SHAPE)], op("gelu"), bytes=BYTES),
]
Suite = asv_suite(ROWS)
