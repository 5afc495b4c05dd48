"""Indexing."""

from .calls import asv_suite
from .lazy import F, jax, jnp, torch
from .rows import Row, extra, integers, normal, op

ROWS = [
    Row(
        "topk 5 of (512,1000)",
        "sequence",
        [normal(512, 1000)],
        op("topk", 5),
        torch=lambda x: tuple(torch.topk(x, 5)),
        jax=lambda x: tuple(jax.lax.top_k(x, 5)),
    ),
    extra(
        "take_along_axis",
        normal(4096, 256),
        integers(4096, 32, high=256),
        axis=1,
        torch=lambda x, indices: x.gather(1, indices),
        jax=lambda x, indices: jnp.take_along_axis(x, indices, 1),
    ),
    extra(
        "one_hot",
        integers(4096, high=256),
        num_classes=256,
        forward=True,
        torch=lambda indices: F.one_hot(indices, 256).float(),
        jax=lambda indices: jax.nn.one_hot(indices, 256),
    ),
]
Suite = asv_suite(ROWS)
