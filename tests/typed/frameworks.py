"""Only type-checked: what users of PyTorch and JAX get."""

from typing import assert_type

import jax
import torch

import numbaops as nb


def tensors(x: torch.Tensor, weight: torch.nn.Parameter) -> None:
    assert_type(nb.softmax(x), torch.Tensor)
    assert_type(nb.relu(weight), torch.Tensor)
    assert_type(nb.multiply(2.0, nb.linear(x, weight)), torch.Tensor)
    assert_type(nb.topk(x, 2), tuple[torch.Tensor, torch.Tensor])
    assert_type(nb.softmax_forward(x)[0], torch.Tensor)
    assert_type(nb.normal(3, seed=0, like=x), torch.Tensor)
    assert_type(nb.concatenate([x, x]), torch.Tensor)
    nb.sgd_step([weight], [x])
    nb.softmax(x, axes=1)  # rejected


def jax_arrays(x: jax.Array, step: jax.Array) -> None:
    assert_type(nb.softmax(x), jax.Array)
    assert_type(nb.argmax(x), jax.Array)
    assert_type(nb.add_backward(1.0, x, x), tuple[jax.Array, jax.Array])
    assert_type(nb.dropout(x, 0.5, seed=0, offset=step), jax.Array)
