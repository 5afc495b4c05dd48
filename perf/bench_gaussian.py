"""The Gaussian losses."""

import math
from typing import Any

from .calls import asv_suite
from .lazy import jnp, torch
from .rows import Row, label, normal, op

SIZE = 2**20


def nll(library: Any, x: Any, mean: Any, log_var: Any) -> Any:
    return 0.5 * (log_var + (x - mean) ** 2 * library.exp(-log_var)).mean() + 0.5 * math.log(2 * math.pi)


def kl(library: Any, mean: Any, log_var: Any) -> Any:
    return 0.5 * ((library.exp(log_var) - log_var + mean**2).mean() - 1)


def loss_row(name: str, loss: Any, inputs: int) -> Row:
    return Row(
        f"{name} {label(SIZE)}",
        "training",
        [normal(SIZE)] * inputs,
        op(name),
        torch=lambda *arrays: loss(torch, *arrays),
        jax=lambda *arrays: loss(jnp, *arrays),
        bytes=12 * inputs * SIZE,
    )


ROWS = [loss_row("gaussian_nll", nll, 3), loss_row("gaussian_kl", kl, 2)]
Suite = asv_suite(ROWS)
