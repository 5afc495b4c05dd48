"""Entropies."""

from .calls import asv_suite
from .lazy import F, jax, torch
from .rows import extra, normal

ROWS = [
    extra(
        "categorical_entropy",
        normal(4096, 256),
        torch=lambda x: -((log_p := torch.log_softmax(x, -1)).exp() * log_p).sum(-1),
        jax=lambda x: -(jax.nn.softmax(x) * jax.nn.log_softmax(x)).sum(-1),
    ),
    extra(
        "bernoulli_entropy",
        normal(2**20),
        torch=lambda x: F.softplus(x) - x * x.sigmoid(),
        jax=lambda x: jax.nn.softplus(x) - x * jax.nn.sigmoid(x),
    ),
]
Suite = asv_suite(ROWS)
