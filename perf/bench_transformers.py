"""Attention, and the other ops of a transformer. `perf.generation` times whole language models."""

import numpy as np

from .calls import asv_suite
from .lazy import F, jax, nb, torch
from .rows import Row, extra, normal, op

ATTENTION = "scaled_dot_product_attention"


def padding_mask(rng: np.random.Generator) -> np.ndarray:
    return np.arange(128) < rng.integers(64, 129, (16, 1, 1, 1))


def in_jax(q, k, v, mask=None, **options):
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    return jax.nn.dot_product_attention(q, k, v, mask=mask, **options).swapaxes(1, 2)


def rotary_in_torch(x, positions):
    angles = positions[:, None] * 10000 ** (-torch.arange(0, 64, 2) / 64)
    (a, b), cos, sin = x.chunk(2, -1), angles.cos(), angles.sin()
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)


def sample_in_torch(logits):
    ranked, order = logits.softmax(-1).sort(descending=True)
    kept = ranked * (ranked.cumsum(-1) - ranked < 0.9)
    return order.gather(-1, torch.multinomial(kept, 1))[:, 0]


ROWS = [
    Row(
        "attention (1,12,2048,64) causal",
        "attention",
        [normal(1, 12, 2048, 64)] * 3,
        op(ATTENTION, is_causal=True),
        torch=lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
        jax=lambda q, k, v: in_jax(q, k, v, is_causal=True),
        flops=7 * 12 * 2048 * 2049 * 64,
    ),
    Row(
        "attention (16,12,128,64) padded",
        "attention",
        [*[normal(16, 12, 128, 64)] * 3, padding_mask],
        op(ATTENTION),
        torch=lambda q, k, v, mask: F.scaled_dot_product_attention(q, k, v, mask),
        jax=in_jax,
    ),
    Row(
        "attention of 32 heads over (8,4096,128) cached",
        "attention",
        [normal(1, 32, 1, 128), *[normal(1, 8, 4096, 128)] * 2],
        op(ATTENTION, enable_gqa=True),
        torch=lambda q, k, v: F.scaled_dot_product_attention(q, k, v, enable_gqa=True),
        jax=in_jax,
        mode="forward",
    ),
    extra("rotary_embedding", normal(4, 12, 512, 64), lambda rng: np.arange(512), torch=rotary_in_torch),
    extra("glu", normal(1024, 2048), torch=lambda x: F.glu(x), jax=lambda x: jax.nn.glu(x)),
    extra(
        "swiglu",
        *[normal(1024, 1024)] * 2,
        torch=lambda a, b: F.silu(a) * b,
        jax=lambda a, b: jax.nn.silu(a) * b,
    ),
    extra("geglu", *[normal(1024, 1024)] * 2, torch=lambda a, b: F.gelu(a) * b),
    extra(
        "categorical_sample",
        normal(8, 49152, scale=3),
        seed=0,
        top_p=0.9,
        torch=sample_in_torch,
        forward=True,
        rtol=None,
    ),
    Row(
        "update_cache",
        "extra",
        [normal(8, 8, 1024, 128), normal(8, 8, 16, 128), lambda rng: np.arange(500, 516)],
        lambda cache, values, positions: nb.update_cache(cache, values, positions) or cache[0, 0],
        torch=lambda cache, values, positions: cache.index_copy_(2, positions, values)[0, 0],
        mode="forward",
        covers=["update_cache"],
    ),
]
Suite = asv_suite(ROWS)
