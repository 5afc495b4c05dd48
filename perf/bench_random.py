"""Random arrays and noise. Each library has its own generator, so only shapes are compared."""

import numpy as np

from .calls import asv_suite
from .lazy import F, jax, jnp, nb, torch
from .rows import Row, label, normal, op

SIZE = 2**22


def any_seed(rng: np.random.Generator) -> int:
    """The seed is an input, since JAX might draw from a constant key while it compiles."""
    return int(rng.integers(2**31))


def generator_row(name: str, group: str, in_torch: str, in_numpy: str) -> Row:
    return Row(
        f"{name} {label(SIZE)}",
        group,
        [any_seed, normal(1)],  # the array says which device to draw on
        lambda seed, like: getattr(nb, name)(SIZE, seed, like=like),
        torch=lambda seed, _: getattr(torch, in_torch)(SIZE),
        jax=lambda seed, _: getattr(jax.random, name)(jax.random.key(seed), (SIZE,)),
        numpy=lambda seed, _: getattr(np.random.default_rng(seed), in_numpy)(SIZE, np.float32),
        mode="forward",
        covers=[name],
        bytes=4 * SIZE,
        rtol=None,
    )


ROWS = [
    generator_row("normal", "training", "randn", "standard_normal"),
    generator_row("uniform", "extra", "rand", "random"),
    Row(
        f"dropout {label(SIZE)}",
        "sequence",
        [normal(SIZE), lambda rng: 0.3, any_seed],
        op("dropout"),
        torch=lambda x, p, seed: F.dropout(x, p),
        jax=lambda x, p, seed: jnp.where(
            jax.random.bernoulli(jax.random.key(seed), 1 - p, x.shape), x / (1 - p), 0
        ),
        wrt=[0],
        bytes=16 * SIZE,
        rtol=None,
    ),
    Row(
        f"gaussian_sample {label(2**20)}",
        "training",
        [normal(2**20), normal(2**20), any_seed],
        op("gaussian_sample"),
        torch=lambda mean, log_var, seed: torch.addcmul(mean, (log_var / 2).exp(), torch.randn_like(mean)),
        jax=lambda mean, log_var, seed: (
            mean + jnp.exp(log_var / 2) * jax.random.normal(jax.random.key(seed), mean.shape)
        ),
        bytes=28 * 2**20,
        rtol=None,
    ),
]
Suite = asv_suite(ROWS)
