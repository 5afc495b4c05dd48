"""The optimizers, in NumPy. Each computes in float64, and stores into the arrays that it is given."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

__all__ = ["adam_step", "clip_grad_norm", "egdd_step", "flat_views", "lamb_step", "sgd_step"]


def _each(param: Any, grad: Any, rows: Any, *state: Any) -> Iterator[tuple[Any, ...]]:
    """Each parameter with its dense float64 gradient and its state."""
    if isinstance(param, list | tuple):
        for group in zip(*([None] * len(param) if x is None else x for x in (param, grad, rows, *state))):
            yield from _each(*group)
        return
    dense = np.zeros(param.shape)
    if rows is None:
        dense += grad
    else:
        np.add.at(dense, rows, grad)
    yield param, dense, *state


def _norm(x: np.ndarray) -> float:
    return float(np.hypot.reduce(x.ravel(), dtype=np.float64, initial=0))


def sgd_step(
    param: Any,
    grad: Any,
    velocity: Any = None,
    lr: float = 0.01,
    momentum: float = 0.0,
    weight_decay: float = 0.0,
    nesterov: bool = False,
    rows: Any = None,
) -> None:
    for p, g, u in _each(param, grad, rows, velocity):
        g = g + weight_decay * p
        if u is not None:
            u[...] = momentum * u + g
            g = g + momentum * u if nesterov else u
        p -= lr * g


def adam_step(
    param: Any,
    grad: Any,
    m: Any,
    v: Any,
    step: int,
    lr: float = 1e-3,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-8,
    weight_decay: float = 0.0,
    rows: Any = None,
) -> None:
    lamb_step(param, grad, m, v, step, lr, beta1, beta2, eps, weight_decay, adapt=False, rows=rows)


def lamb_step(
    param: Any,
    grad: Any,
    m: Any,
    v: Any,
    step: int,
    lr: float = 1e-3,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-6,
    weight_decay: float = 0.0,
    bias_correction: bool = True,
    adapt: bool = True,
    rows: Any = None,
) -> None:
    bias1, bias2 = (1 - beta1**step, 1 - beta2**step) if bias_correction else (1, 1)
    for p, g, mean, square in _each(param, grad, rows, m, v):
        mean[...] = beta1 * mean + (1 - beta1) * g
        square[...] = beta2 * square + (1 - beta2) * g**2
        u = mean / bias1 / (np.sqrt(square / bias2) + eps) + weight_decay * p
        p -= lr * (_norm(p) / _norm(u) if adapt and _norm(p) and _norm(u) else 1) * u


def egdd_step(
    param: Any,
    grad: Any,
    velocity: Any,
    grad_mean: Any,
    gain: Any,
    lr_scale: Any,
    step: int,
    lr: float,
    momentum: float = 0.9,
    beta: float = 0.9,
    gain_lr: float = 0.01,
    scale_lr: float = 0.001,
    gain_range: tuple[float, float] = (0.01, 100.0),
    scale_range: tuple[float, float] = (0.1, 10.0),
    use_directions: bool = True,
    use_signs: bool = True,
) -> None:
    for p, g, u, mean, gains, scale in _each(param, grad, None, velocity, grad_mean, gain, lr_scale):
        s = np.vdot(g / (_norm(g) + 1e-10), u / (_norm(u) + 1e-10)) if use_directions else np.vdot(g, u)
        scale[...] = np.clip(scale * np.exp(scale_lr * s), *scale_range)
        a = np.sign(g) * np.sign(mean) if use_signs else g * mean / (1 - beta ** max(step - 1, 1))
        gains[...] = np.clip(gains * np.exp(gain_lr * a), *gain_range)
        u[...] = momentum * u + lr * gains * g
        mean[...] = beta * mean + (1 - beta) * g
        p -= scale.item() * u


def clip_grad_norm(grads: Any, max_norm: float) -> np.float64:
    grads = grads if isinstance(grads, list | tuple) else [grads]
    norm = _norm(np.array([_norm(grad) for grad in grads]))
    for grad in grads if max_norm < norm < np.inf else ():
        grad *= max_norm / norm
    return np.float64(norm)


def flat_views(shapes: Any, dtype: Any = np.float32, like: Any = None) -> tuple[np.ndarray, list[np.ndarray]]:
    sizes = [int(np.prod(shape)) for shape in shapes]
    flat = np.zeros(sum(sizes), dtype)
    return flat, [
        part.reshape(shape) for part, shape in zip(np.split(flat, np.cumsum(sizes, dtype=int)), shapes)
    ]
