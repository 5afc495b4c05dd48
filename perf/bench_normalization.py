"""The norms."""

import math
from typing import Any

from .calls import asv_suite
from .lazy import F, jax, jnp, nb, torch
from .rows import Row, extra, label, normal, op


def standardized(x: Any, axis: Any) -> Any:
    centered = x - x.mean(axis, keepdims=True)
    return centered * jax.lax.rsqrt(jnp.square(centered).mean(axis, keepdims=True) + 1e-5)


def per_channel(z: Any, weight: Any, bias: Any) -> Any:
    shape = (-1,) + (1,) * (z.ndim - 2)
    return z * weight.reshape(shape) + bias.reshape(shape)


def norm_row(name: str, group: str, shape: tuple[int, ...], parameters: int, ours: Any, **peers: Any) -> Row:
    inputs = [normal(*shape)] + [normal(shape[1])] * parameters
    return Row(f"{name} {label(*shape)}", group, inputs, ours, bytes=20 * math.prod(shape), **peers)


def batch_norm_row(group: str, *shape: int) -> Row:
    return norm_row(
        "batch_norm",
        group,
        shape,
        2,
        op("batch_norm"),
        torch=lambda x, weight, bias: F.batch_norm(x, None, None, weight, bias, training=True),
        jax=lambda x, weight, bias: per_channel(standardized(x, (0, *range(2, x.ndim))), weight, bias),
    )


def layer_norm_row(group: str, *shape: int) -> Row:
    return norm_row(
        "layer_norm",
        group,
        shape,
        2,
        op("layer_norm"),
        torch=lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias),
        jax=lambda x, weight, bias: standardized(x, 1) * weight + bias,
    )


def our_running_stats(mean: Any, var: Any, x: Any) -> Any:
    return lambda: (nb.update_running_stats(mean, var, x), (mean, var))[1]


def torch_running_stats(mean: Any, var: Any, x: Any) -> Any:
    return lambda: (torch.batch_norm_update_stats(x, mean, var, 0.1), (mean, var))[1]


ROWS = [
    batch_norm_row("vision", 8, 64, 56, 56),
    norm_row(
        "group_norm",
        "vision",
        (8, 64, 56, 56),
        2,
        op("group_norm", num_groups=8),
        torch=lambda x, weight, bias: F.group_norm(x, 8, weight, bias),
        jax=lambda x, *affine: per_channel(standardized(x.reshape(8, 8, -1), 2).reshape(x.shape), *affine),
    ),
    layer_norm_row("vision", 4096, 768),
    norm_row(
        "rms_norm",
        "vision",
        (4096, 768),
        1,
        op("rms_norm"),
        torch=lambda x, weight: F.rms_norm(x, weight.shape, weight, 1e-6),
        jax=lambda x, weight: x * jax.lax.rsqrt(jnp.square(x).mean(1, keepdims=True) + 1e-6) * weight,
    ),
    batch_norm_row("extra", 32, 512, 7, 7),
    batch_norm_row("extra", 1024, 512),
    layer_norm_row("extra", 65536, 12),
    extra("normalize", normal(4096, 256), torch=lambda x: F.normalize(x, dim=-1)),
    extra(
        "weight_norm",
        normal(256, 256, 3, 3),
        normal(256, 1, 1, 1),
        torch=lambda v, g: torch.ops.aten._weight_norm(v, g),
    ),
    Row(
        "update_running_stats",
        "extra",
        [normal(64), normal(64), normal(8, 64, 56, 56)],
        our_running_stats,
        torch=torch_running_stats,
        mode="step",
        covers=["update_running_stats"],
    ),
]
Suite = asv_suite(ROWS)
