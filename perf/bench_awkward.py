"""Shapes, layouts and dtypes that users bring: primes, short axes, thin matrices, transposes, float64."""

import numpy as np

from .calls import asv_suite
from .lazy import F, torch
from .rows import Maker, Op, Row, Spelling, integers, normal, op


def transposed(rows: int, columns: int) -> Maker:
    return lambda rng: normal(columns, rows)(rng).T


def double(*shape: int) -> Maker:
    return lambda rng: rng.standard_normal(shape, np.float64)


def row(name: str, inputs: list[Maker], ours: Op, peer: Spelling) -> Row:
    return Row(name, "awkward", inputs, ours, torch=peer)


ROWS = [
    row("gelu of 1000003", [normal(1_000_003)], op("gelu"), lambda x: F.gelu(x)),
    row("gelu of (1024,1024), transposed", [transposed(1024, 1024)], op("gelu"), lambda x: F.gelu(x)),
    row("gelu 2^20, float64", [double(2**20)], op("gelu"), lambda x: F.gelu(x)),
    row("multiply (300007,3) by (3)", [normal(300_007, 3), normal(3)], op("multiply"), lambda a, b: a * b),
    row(
        "multiply (300007,3) by (300007,1)",
        [normal(300_007, 3), normal(300_007, 1)],
        op("multiply"),
        lambda a, b: a * b,
    ),
    row("norm (300007,3) over 1", [normal(300_007, 3)], op("norm", axis=1), lambda x: x.norm(dim=1)),
    row("var (300007,3) over 0", [normal(300_007, 3)], op("var", axis=0), lambda x: x.var(0, correction=0)),
    row("softmax (300007,3) over 1", [normal(300_007, 3)], op("softmax"), lambda x: x.softmax(1)),
    row("softmax (1009,1013) over 0", [normal(1009, 1013)], op("softmax", axis=0), lambda x: x.softmax(0)),
    row("softmax (1024,1024), transposed", [transposed(1024, 1024)], op("softmax"), lambda x: x.softmax(1)),
    row("softmax (1024,1024), float64", [double(1024, 1024)], op("softmax"), lambda x: x.softmax(1)),
    row(
        "cross_entropy (100003,3)",
        [normal(100_003, 3), integers(100_003, high=3)],
        op("cross_entropy"),
        lambda x, y: F.cross_entropy(x, y),
    ),
    *(
        row(f"matmul ({m},{k}) by ({k},{n})", [normal(m, k), normal(k, n)], op("matmul"), lambda a, b: a @ b)
        for m, k, n in [(509, 521, 523), (100_003, 3, 3), (20_011, 64, 5), (7, 4099, 2053), (4099, 2053, 1)]
    ),
    row(
        "matmul (10007,4,4) by (10007,4,4)",
        [normal(10_007, 4, 4)] * 2,
        op("matmul"),
        lambda a, b: torch.bmm(a, b),
    ),
    row("matmul (512,512), float64", [double(512, 512)] * 2, op("matmul"), lambda a, b: a @ b),
    row(
        "conv2d 17→23 5×5 at 37², batch 7",
        [normal(7, 17, 37, 37), normal(23, 17, 5, 5)],
        op("conv2d", padding=2),
        lambda x, w: F.conv2d(x, w, padding=2),
    ),
]
Suite = asv_suite(ROWS)
