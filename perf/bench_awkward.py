"""Shapes, layouts and dtypes that users bring: primes, short axes, thin matrices, transposes, float64."""

import operator
from typing import Any

import numpy as np

from .calls import asv_suite
from .lazy import F, jax, jnp, optax
from .rows import Maker, Op, Row, Spelling, integers, label, normal, op


def transposed(rows: int, columns: int) -> Maker:
    return lambda rng: normal(columns, rows)(rng).T


def double(*shape: int) -> Maker:
    return lambda rng: rng.standard_normal(shape, np.float64)


def row(name: str, inputs: list[Maker], ours: Op, in_torch: Spelling, in_jax: Spelling | None = None) -> Row:
    """JAX sits out float64, which is a switch for its whole process, and transposes, which it cannot hold."""
    return Row(name, "awkward", inputs, ours, torch=in_torch, jax=in_jax)


def softmax_row(shape: tuple[int, ...], axis: int) -> Row:
    name, ours = f"softmax {label(*shape)} over {axis}", op("softmax", axis)
    return row(name, [normal(*shape)], ours, lambda x: x.softmax(axis), lambda x: jax.nn.softmax(x, axis))


def pair_row(name: str, function: Spelling, a: tuple[int, ...], b: tuple[int, ...]) -> Row:
    return row(f"{name} {label(*a)} by {label(*b)}", [normal(*a), normal(*b)], op(name), function, function)


def conv_row(name: str, x: tuple[int, ...], weight: tuple[int, ...], **options: int) -> Row:
    strides, sides = (options.get("stride", 1),) * 2, [(options.get("padding", 0),) * 2] * 2
    groups = options.get("groups", 1)
    return row(
        f"conv2d {name}, batch {x[0]}",
        [normal(*x), normal(*weight)],
        op("conv2d", **options),
        lambda x, w: F.conv2d(x, w, **options),
        lambda x, w: jax.lax.conv_general_dilated(x, w, strides, sides, feature_group_count=groups),
    )


def cumsum_row(axis: int) -> Row:
    def peer(x: Any) -> Any:
        return x.cumsum(axis)

    return row(f"cumsum (300007,3) over {axis}", [normal(300_007, 3)], op("cumsum", axis), peer, peer)


def pool_row(name: str, pooled: Spelling) -> Row:
    return row(
        f"{name} 2 (64,256,4,4)",
        [normal(64, 256, 4, 4)],
        op(name, 2),
        lambda x: getattr(F, name)(x, 2),
        lambda x: pooled(x.reshape(64, 256, 2, 2, 2, 2), (3, 5)),
    )


def gelu(x: Any) -> Any:
    return F.gelu(x)


ROWS = [
    row("gelu of 1000003", [normal(1_000_003)], op("gelu"), gelu, lambda x: jax.nn.gelu(x, False)),
    row("gelu of (1024,1024), transposed", [transposed(1024, 1024)], op("gelu"), gelu),
    row("gelu 2^20, float64", [double(2**20)], op("gelu"), gelu),
    pair_row("multiply", operator.mul, (300_007, 3), (3,)),
    pair_row("multiply", operator.mul, (300_007, 3), (300_007, 1)),
    pair_row("multiply", operator.mul, (50_021, 19), (19,)),
    pair_row("multiply", operator.mul, (100_003, 3, 3), (100_003, 1, 3)),
    Row(
        "add (1024,1024), both transposed",
        "awkward",
        [transposed(1024, 1024)] * 2,
        op("add"),
        torch=operator.add,
        mode="forward",
    ),
    Row(
        "sum (1024,1024) over 0, transposed",
        "awkward",
        [transposed(1024, 1024)],
        op("sum", 0),
        torch=lambda x: x.sum(0),
        mode="forward",
    ),
    row(
        "norm (300007,3) over 1",
        [normal(300_007, 3)],
        op("norm", axis=1),
        lambda x: x.norm(dim=1),
        lambda x: jnp.linalg.norm(x, axis=1),
    ),
    row(
        "var (300007,3) over 0",
        [normal(300_007, 3)],
        op("var", axis=0),
        lambda x: x.var(0, correction=0),
        lambda x: x.var(0),
    ),
    softmax_row((300_007, 3), 1),
    softmax_row((300_007, 3), 0),
    softmax_row((100_003, 5, 3), 1),
    softmax_row((1009, 1013), 0),
    cumsum_row(0),
    cumsum_row(1),
    row("softmax (1024,1024), transposed", [transposed(1024, 1024)], op("softmax"), lambda x: x.softmax(1)),
    row("softmax (1024,1024), float64", [double(1024, 1024)], op("softmax"), lambda x: x.softmax(1)),
    row(
        "cross_entropy (100003,3)",
        [normal(100_003, 3), integers(100_003, high=3)],
        op("cross_entropy"),
        lambda x, y: F.cross_entropy(x, y),
        lambda x, y: optax.softmax_cross_entropy_with_integer_labels(x, y).mean(),
    ),
    *(
        pair_row("matmul", operator.matmul, (m, k), (k, n))
        for m, k, n in [(509, 521, 523), (100_003, 3, 3), (20_011, 64, 5), (7, 4099, 2053), (4099, 2053, 1)]
    ),
    pair_row("matmul", operator.matmul, (10_007, 4, 4), (10_007, 4, 4)),
    row("matmul (512,512), float64", [double(512, 512)] * 2, op("matmul"), operator.matmul),
    conv_row("17→23 5×5 at 37²", (7, 17, 37, 37), (23, 17, 5, 5), padding=2),
    conv_row("512→128 1×1 at 1²", (64, 512, 1, 1), (128, 512, 1, 1)),
    conv_row("256→256 3×3 at 2²", (32, 256, 2, 2), (256, 256, 3, 3), padding=1),
    conv_row("512→1024 1×1 at 7²", (8, 512, 7, 7), (1024, 512, 1, 1)),
    conv_row("3→384 16×16 stride 16 at 224²", (4, 3, 224, 224), (384, 3, 16, 16), stride=16),
    conv_row(
        "depthwise 192 3×3 stride 2 at 28²", (8, 192, 28, 28), (192, 1, 3, 3), stride=2, padding=1, groups=192
    ),
    pool_row("max_pool2d", lambda x, axes: x.max(axes)),
    pool_row("avg_pool2d", lambda x, axes: x.mean(axes)),
    row(
        "topk 1 of (100003,3)",
        [normal(100_003, 3)],
        op("topk", 1),
        lambda x: tuple(x.topk(1)),
        lambda x: tuple(jax.lax.top_k(x, 1)),
    ),
]
Suite = asv_suite(ROWS)
