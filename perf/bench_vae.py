"""One training step of a Gaussian variational autoencoder. Each library draws its own noise."""

from itertools import count
from typing import Any

import numpy as np

from .bench_models import jax_training, torch_training
from .bench_optimizers import ADAMW, LEARNING_RATE
from .bench_random import any_seed
from .calls import Call, asv_suite, flat_model
from .lazy import F, jax, jnp, nb, optax, torch
from .rows import Row, normal, several, uniform

PIXELS, HIDDEN, CODE, BATCH = 784, 400, 20, 128
# The encoder's hidden layer, its heads for the mean and the log variance, and the decoder's two layers.
LAYERS = (HIDDEN, PIXELS), (CODE, HIDDEN), (CODE, HIDDEN), (HIDDEN, CODE), (PIXELS, HIDDEN)
SHAPES = [shape for layer in LAYERS for shape in (layer, layer[:1])]


def paired(arrays: list[Any]) -> list[tuple[Any, Any]]:
    return list(zip(arrays[::2], arrays[1::2]))


def our_vae(initial: list[np.ndarray], x: np.ndarray, seed: int) -> Call:
    (params, grads, flat), steps = flat_model(initial), count(1)
    layers, outs = paired(params), [(None, *pair) for pair in paired(grads)]

    def through(layer: int, grad: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return nb.linear_backward(grad, inputs, *layers[layer], out=outs[layer])[0]

    def step() -> Any:
        number = next(steps)
        encoded = nb.relu(nb.linear(x, *layers[0]))
        mean, log_var = nb.linear(encoded, *layers[1]), nb.linear(encoded, *layers[2])
        code = nb.gaussian_sample(mean, log_var, seed, number)
        decoded = nb.relu(nb.linear(code, *layers[3]))
        logits = nb.linear(decoded, *layers[4])
        nll, nll_pullback = nb.vjp(nb.binary_cross_entropy_with_logits, logits, x, reduction="sum")
        kl, kl_pullback = nb.vjp(nb.gaussian_kl, mean, log_var, reduction="sum")

        dcode = through(3, nb.relu_backward(through(4, nll_pullback(1.0), decoded), decoded), code)
        dmean, dlog_var = nb.gaussian_sample_backward(dcode, mean, log_var, seed, number)
        kl_dmean, kl_dlog_var, _, _ = kl_pullback(1.0)
        dmean, dlog_var = nb.add(dmean, kl_dmean), nb.add(dlog_var, kl_dlog_var)
        grad = nb.add(through(1, dmean, encoded), through(2, dlog_var, encoded))
        grad = nb.relu_backward(grad, encoded)
        nb.linear_backward_weight(grad, x, *layers[0], out=grads[0])
        nb.sum(grad, axis=0, out=grads[1])
        nb.adam_step(*flat, number, LEARNING_RATE, **ADAMW)
        return params, nb.add(nll, kl)

    return step


def torch_vae(params: list[Any], x: Any, seed: int) -> Any:
    layers = paired(params)
    encoded = F.linear(x, *layers[0]).relu()
    mean, log_var = F.linear(encoded, *layers[1]), F.linear(encoded, *layers[2])
    code = torch.addcmul(mean, (log_var / 2).exp(), torch.randn_like(mean))
    logits = F.linear(F.linear(code, *layers[3]).relu(), *layers[4])
    kl = (log_var.expm1() - log_var + mean**2).sum() / 2
    return F.binary_cross_entropy_with_logits(logits, x, reduction="sum") + kl


def jax_vae(params: list[Any], x: Any, seed: Any) -> Any:
    def linear(layer: int, inputs: Any) -> Any:
        return inputs @ params[2 * layer].T + params[2 * layer + 1]

    encoded = jax.nn.relu(linear(0, x))
    mean, log_var = linear(1, encoded), linear(2, encoded)
    code = mean + jnp.exp(log_var / 2) * jax.random.normal(jax.random.key(seed), mean.shape)
    logits = linear(4, jax.nn.relu(linear(3, code)))
    return (
        optax.sigmoid_binary_cross_entropy(logits, x).sum()
        + (jnp.expm1(log_var) - log_var + mean**2).sum() / 2
    )


ROWS = [
    Row(
        f"VAE step {PIXELS}-{HIDDEN}-{CODE}, batch {BATCH}",
        "training",
        [several(*(normal(*shape, scale=0.03) for shape in SHAPES)), uniform(BATCH, PIXELS), any_seed],
        our_vae,
        torch=torch_training(torch_vae),
        jax=jax_training(jax_vae),
        mode="step",
        rtol=None,
    ),
]
Suite = asv_suite(ROWS)
