"""Optimizer steps, in place."""

from itertools import count
from typing import Any

import numpy as np

from .calls import Call, asv_suite, jax_step, leaves
from .lazy import nb, optax, torch
from .rows import Row, normal

ADAMW = {"weight_decay": 0.01}
LEARNING_RATE = 1e-3


def our_adam(param: np.ndarray, grad: np.ndarray) -> Call:
    m, v, steps = np.zeros_like(param), np.zeros_like(param), count(1)

    def step() -> np.ndarray:
        nb.adam_step(param, grad, m, v, next(steps), LEARNING_RATE, **ADAMW)
        return param

    return step


def torch_adam(params: Any, grads: Any) -> Call:
    for param, grad in zip(leaves(params), leaves(grads)):
        param.grad = grad
    optimizer = torch.optim.AdamW(leaves(params), LEARNING_RATE, fused=True, **ADAMW)
    return lambda: (optimizer.step(), params)


def jax_adam(params: Any, grads: Any) -> Call:
    optimizer = optax.adamw(LEARNING_RATE, **ADAMW)

    def update(state: Any, grads: Any) -> Any:
        updates, moments = optimizer.update(grads, state[1], state[0])
        return (optax.apply_updates(state[0], updates), moments), None

    return jax_step(update, (params, optimizer.init(params)), grads)


ROWS = [
    # Parameters as small as the update let the agreement check see a wrong step.
    Row(
        "adam_step 2^22",
        "core",
        [normal(2**22, scale=0.01), normal(2**22)],
        our_adam,
        torch=torch_adam,
        jax=jax_adam,
        mode="step",
        covers=["adam_step"],
        bytes=28 * 2**22,
    ),
]
Suite = asv_suite(ROWS)
