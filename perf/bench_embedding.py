"""Embeddings."""

from .calls import asv_suite
from .lazy import F
from .rows import Row, integers, normal, op

ROWS = [
    Row(
        "embedding 1400 ids in (10000,400)",
        "sequence",
        [integers(1400, high=10000), normal(10000, 400)],
        op("embedding"),
        torch=lambda ids, table: F.embedding(ids, table),
        jax=lambda ids, table: table[ids],
        bytes=4 * 400 * (3 * 1400 + 10000),
    ),
    Row(
        "embedding_bag 4096 bags of 20 in (50000,100)",
        "sequence",
        [integers(4096, 20, high=50000), normal(50000, 100)],
        op("embedding_bag"),
        torch=lambda ids, table: F.embedding_bag(ids, table),
        jax=lambda ids, table: table[ids].mean(1),
        bytes=4 * 100 * (4096 * 22 + 50000),
    ),
]
Suite = asv_suite(ROWS)
