"""Whole training steps."""

from collections.abc import Callable
from itertools import count, pairwise
from typing import Any

import numpy as np

from .bench_optimizers import ADAMW, LEARNING_RATE
from .calls import Call, asv_suite, flat_model, jax_step, leaves
from .lazy import F, jax, nb, optax, torch
from .rows import Row, integers, normal, several


def torch_training(loss_of: Callable[..., Any]) -> Callable[..., Call]:
    """Return the set-up of an AdamW step on ``loss_of(params, *batch)``; the step gives (params, loss)."""

    def setup(params: list[Any], *batch: Any) -> Call:
        optimizer = torch.optim.AdamW(
            [p.requires_grad_() for p in leaves(params)], LEARNING_RATE, fused=True, **ADAMW
        )

        def step() -> Any:
            optimizer.zero_grad()
            loss = loss_of(params, *batch)
            loss.backward()
            optimizer.step()
            return params, loss

        return step

    return setup


def jax_training(loss_of: Callable[..., Any]) -> Callable[..., Call]:
    """Return the same as `torch_training`, for JAX."""

    def setup(params: list[Any], *batch: Any) -> Call:
        optimizer = optax.adamw(LEARNING_RATE, **ADAMW)

        def update(state: Any, *batch: Any) -> Any:
            loss, grads = jax.value_and_grad(loss_of)(state[0], *batch)
            updates, moments = optimizer.update(grads, state[1], state[0])
            return (optax.apply_updates(state[0], updates), moments), loss

        return jax_step(update, (params, optimizer.init(params)), *batch)

    return setup


def our_mlp(initial: list[np.ndarray], x: np.ndarray, target: np.ndarray) -> Call:
    (params, grads, flat), steps = flat_model(initial), count(1)
    w1, b1, w2, b2, w3, b3 = params

    def step() -> Any:
        h1 = nb.relu(z1 := nb.linear(x, w1, b1))
        h2 = nb.relu(z2 := nb.linear(h1, w2, b2))
        logits = nb.linear(h2, w3, b3)
        loss, saved = nb.cross_entropy_forward(logits, target)
        grad = nb.cross_entropy_backward(1.0, logits, target, saved=saved)
        grad = nb.relu_backward(nb.linear_backward(grad, h2, w3, b3, out=(None, *grads[4:]))[0], z2)
        grad = nb.relu_backward(nb.linear_backward(grad, h1, w2, b2, out=(None, *grads[2:4]))[0], z1)
        nb.linear_backward_weight(grad, x, w1, b1, out=grads[0])
        nb.sum(grad, axis=0, out=grads[1])
        nb.adam_step(*flat, next(steps), LEARNING_RATE, **ADAMW)
        return params, loss

    return step


def torch_mlp(params: list[Any], x: Any, target: Any) -> Any:
    w1, b1, w2, b2, w3, b3 = params
    return F.cross_entropy(F.linear(F.linear(F.linear(x, w1, b1).relu(), w2, b2).relu(), w3, b3), target)


def jax_mlp(params: list[Any], x: Any, target: Any) -> Any:
    w1, b1, w2, b2, w3, b3 = params
    logits = jax.nn.relu(jax.nn.relu(x @ w1.T + b1) @ w2.T + b2) @ w3.T + b3
    return optax.softmax_cross_entropy_with_integer_labels(logits, target).mean()


MLP_SHAPES = [shape for n, m in pairwise((784, 512, 512, 10)) for shape in [(m, n), (m,)]]

ROWS = [
    Row(
        "MLP step 784-512-512-10, batch 128",
        "core",
        [
            several(*(normal(*shape, scale=0.04) for shape in MLP_SHAPES)),
            normal(128, 784),
            integers(128, high=10),
        ],
        our_mlp,
        torch=torch_training(torch_mlp),
        jax=jax_training(jax_mlp),
        mode="step",
        covers=["linear", "linear_backward_weight", "relu", "cross_entropy", "flat_views", "adam_step"],
    ),
]
Suite = asv_suite(ROWS)
