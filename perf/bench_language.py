"""The output layers of language models, and a whole training step."""

from itertools import count
from typing import Any

import numpy as np

from .bench_models import jax_training, torch_training
from .bench_optimizers import ADAMW, LEARNING_RATE
from .bench_recurrent import jax_lstm, lstm_weights, torch_lstm
from .calls import Call, asv_suite, flat_model
from .lazy import F, jax, jnp, nb, optax, torch
from .rows import Row, extra, integers, normal, op, several

STEPS, BATCH, WIDTH, WORDS = 35, 20, 200, 10000


def torch_output_loss(x: Any, weight: Any, bias: Any, target: Any) -> Any:
    return F.cross_entropy(F.linear(x, weight, bias), target)


def jax_output_loss(x: Any, weight: Any, bias: Any, target: Any) -> Any:
    return optax.softmax_cross_entropy_with_integer_labels(x @ weight.T + bias, target).mean()


def our_model(initial: list[np.ndarray], ids: np.ndarray, target: np.ndarray) -> Call:
    """An embedding, two LSTM layers and a tied output layer, under AdamW."""
    (params, grads, flat), steps = flat_model(initial), count(1)

    def step() -> Any:
        (h, _, _), first = nb.vjp(nb.lstm, nb.embedding(ids, params[0]), None, None, *params[2:5])
        (h, _, _), second = nb.vjp(nb.lstm, h, None, None, *params[5:])
        loss, output = nb.vjp(nb.linear_cross_entropy, h, *params[:2], target)
        grad = output(1.0, out=(None, *grads[:2]))[0]
        grad = second((grad, None, None), out=(None, None, None, *grads[5:]))[0]
        grad = first((grad, None, None), out=(None, None, None, *grads[2:5]))[0]
        rows, values = nb.embedding_backward_sparse(grad, ids, params[0])
        grads[0][rows] += values
        nb.adam_step(*flat, next(steps), LEARNING_RATE, **ADAMW)
        return params, loss

    return step


def torch_model(params: list[Any], ids: Any, target: Any, output_loss: Any = torch_output_loss) -> Any:
    h, zeros = F.embedding(ids, params[0]), torch.zeros(BATCH, WIDTH)
    for weights in params[2:5], params[5:]:
        h = torch_lstm(h, zeros, zeros, *weights)[0]
    return output_loss(h.flatten(0, 1), *params[:2], target.ravel())


def jax_model(params: list[Any], ids: Any, target: Any) -> Any:
    h, zeros = params[0][ids], jnp.zeros((BATCH, WIDTH))
    for weights in params[2:5], params[5:]:
        h = jax_lstm(h, zeros, zeros, *weights)[0]
    return jax_output_loss(h.reshape(-1, WIDTH), *params[:2], target.ravel())


ROWS = [
    Row(
        "linear_cross_entropy (1400,400) to 33278",
        "sequence",
        [normal(1400, 400), normal(33278, 400, scale=0.05), normal(33278), integers(1400, high=33278)],
        op("linear_cross_entropy"),
        torch=torch_output_loss,
        jax=jax_output_loss,
        flops=3 * 2 * 1400 * 400 * 33278,
    ),
    Row(
        "mixture_log_softmax (128,15,10000)",
        "sequence",
        [normal(128, 15, 10000), normal(128, 15)],
        op("mixture_log_softmax"),
        torch=lambda x, prior: (prior.log_softmax(1)[..., None] + x.log_softmax(2)).logsumexp(1),
        jax=lambda x, prior: jax.nn.logsumexp(
            jax.nn.log_softmax(prior)[..., None] + jax.nn.log_softmax(x), 1
        ),
        bytes=12 * 128 * 16 * 10000,
    ),
    Row(
        "language-model step, 2 LSTMs of 200, 700 tokens, 10000 words",
        "sequence",
        [
            several(
                normal(WORDS, WIDTH, scale=0.1), normal(WORDS, scale=0.1), *lstm_weights(WIDTH, WIDTH) * 2
            ),
            integers(STEPS, BATCH, high=WORDS),
            integers(STEPS, BATCH, high=WORDS),
        ],
        our_model,
        torch=torch_training(torch_model),
        jax=jax_training(jax_model),
        mode="step",
        covers=["embedding", "embedding_backward_sparse", "lstm", "linear_cross_entropy", "adam_step"],
    ),
    extra(
        "neural_cache_nll",
        normal(700, 10000),
        normal(700, 200, scale=0.2),
        integers(700, high=100),
        forward=True,
    ),
]
Suite = asv_suite(ROWS)
