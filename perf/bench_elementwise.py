"""Elementwise ops."""

import numpy as np

from .calls import asv_suite
from .lazy import F, jax, jnp, special, torch
from .rows import Maker, Row, extra, label, normal, op, uniform

# name: PyTorch, JAX, NumPy
ACTIVATIONS = {
    "sigmoid": (
        lambda x: x.sigmoid(),
        lambda x: jax.nn.sigmoid(x),
        lambda x: (y := 1 / (1 + np.exp(-x)), lambda g: g * y * (1 - y)),
    ),
    "tanh": (
        lambda x: x.tanh(),
        lambda x: jnp.tanh(x),
        lambda x: (y := np.tanh(x), lambda g: g * (1 - y * y)),
    ),
    "gelu": (
        lambda x: F.gelu(x),
        lambda x: jax.nn.gelu(x, approximate=False),
        lambda x: (
            x * (p := special.ndtr(x)),
            lambda g: g * (p + x * np.exp(x * x / -2) / (2 * np.pi) ** 0.5),
        ),
    ),
    "softplus": (
        lambda x: F.softplus(x),
        lambda x: jax.nn.softplus(x),
        lambda x: (np.logaddexp(x, 0), lambda g: g / (1 + np.exp(-x))),
    ),
    "relu": (
        lambda x: x.relu(),
        lambda x: jax.nn.relu(x),
        lambda x: (np.maximum(x, 0), lambda g: g * (x > 0)),
    ),
}
N = 2**20
REAL, POSITIVE = normal(N), uniform(N, low=0.1, high=0.9)


def same_name(name: str, *inputs: Maker) -> Row:
    return extra(name, *inputs, torch=lambda *args: getattr(torch, name)(*args))


ROWS = [
    *(
        Row(
            f"{name} {label(n)}",
            "core",
            [normal(n)],
            op(name),
            torch=in_torch,
            jax=in_jax,
            numpy=in_numpy,
            bytes=20 * n if n > N else None,
        )
        for name, (in_torch, in_jax, in_numpy) in ACTIVATIONS.items()
        for n in (2**16, 2**22)
    ),
    Row(
        "multiply (32,256,28,28) by (32,256,1,1)",
        "core",
        [normal(32, 256, 28, 28), normal(32, 256, 1, 1)],
        op("multiply"),
        torch=lambda a, b: a * b,
        jax=lambda a, b: a * b,
        numpy=lambda a, b: (a * b, lambda g: (g * b, (g * a).sum((2, 3), keepdims=True))),
        bytes=20 * 32 * 256 * 28 * 28,
    ),
    *(same_name(name, REAL) for name in "negative abs sign square exp expm1 sin cos erf".split()),
    *(same_name(name, POSITIVE) for name in "sqrt rsqrt reciprocal log log1p log2 arctanh".split()),
    *(same_name(name, REAL, POSITIVE) for name in "add subtract divide maximum minimum logaddexp".split()),
    *(same_name(name, REAL) for name in "tan arctan sinh cosh arcsinh exp2 erfc floor ceil".split()),
    *(same_name(name, POSITIVE) for name in "arcsin arccos log10 erfinv digamma logit".split()),
    *(same_name(name, REAL, POSITIVE) for name in "arctan2 hypot remainder xlogy".split()),
    same_name("arccosh", uniform(N, low=1.1, high=10.0)),
    extra("rint", REAL, torch=lambda x: x.round()),
    extra("cbrt", POSITIVE, torch=lambda x: x ** (1 / 3)),
    extra("log_ndtr", REAL, torch=lambda x: torch.special.log_ndtr(x)),
    extra("power", POSITIVE, REAL, torch=lambda a, b: a**b),
    extra("log_sigmoid", REAL, torch=lambda x: F.logsigmoid(x)),
    extra("silu", REAL, torch=lambda x: F.silu(x)),
    extra("leaky_relu", REAL, torch=lambda x: F.leaky_relu(x)),
    extra("elu", REAL, torch=lambda x: F.elu(x)),
    extra("clip", REAL, min=-1.0, max=1.0, torch=lambda x: x.clip(-1.0, 1.0)),
    same_name("where", lambda rng: rng.random(N) < 0.5, REAL, REAL),
]
Suite = asv_suite(ROWS)
