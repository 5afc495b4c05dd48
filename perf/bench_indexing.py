"""Indexing."""

from .calls import asv_suite
from .lazy import F, jax, jnp, torch
from .rows import Row, extra, integers, normal, op


def torch_segment_softmax(x, ids):
    totals = x.new_zeros(4096, 8)
    peaks = totals.scatter_reduce(0, ids[:, None].expand_as(x), x.detach(), "amax", include_self=False)
    terms = (x - peaks[ids]).exp()
    return terms / totals.index_add(0, ids, terms)[ids]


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
    extra("sort", normal(4096, 256), torch=lambda x: x.sort(stable=True).values, jax=lambda x: jnp.sort(x)),
    extra(
        "argsort",
        normal(4096, 256),
        forward=True,
        torch=lambda x: x.argsort(stable=True),
        jax=lambda x: jnp.argsort(x),
    ),
    extra(
        "scatter_reduce",
        normal(4096, 32),
        integers(4096, 256, high=32),
        normal(4096, 256),
        axis=1,
        torch=lambda x, indices, source: x.scatter_reduce(1, indices, source, "sum"),
    ),
    extra(
        "segment_reduce",
        normal(65536, 64),
        integers(65536, high=4096),
        num_segments=4096,
        torch=lambda x, ids: x.new_zeros(4096, 64).index_add(0, ids, x),
        jax=lambda x, ids: jax.ops.segment_sum(x, ids, 4096),
    ),
    extra(
        "segment_softmax",
        normal(65536, 8),
        integers(65536, high=4096),
        num_segments=4096,
        torch=torch_segment_softmax,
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
