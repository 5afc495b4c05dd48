"""PyTorch's and JAX's arrays on a real GPU."""

import gc

import numpy as np
import pytest

import numbaops as nb
from numbaops.testing import assert_close

from ..cases import normal

pytestmark = pytest.mark.usefixtures("gpu")

X, W = np.float32(normal(33, 20)), np.float32(normal(7, 20))


def loss(x, w):
    return nb.sum(nb.square(nb.softmax(nb.linear(nb.gelu(x), w))))


@pytest.fixture
def torch_on_gpu(torch):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no GPU")
    return torch


@pytest.fixture
def jax_on_gpu():
    if (jax := pytest.importorskip("jax")).default_backend() != "gpu":
        pytest.skip("JAX finds no GPU")
    return jax


@pytest.mark.parametrize("mode", [None, "default", "reduce-overhead"])
@pytest.mark.parametrize("on_side_stream", [False, True])
def test_pytorch(torch_on_gpu, mode, on_side_stream):
    torch = torch_on_gpu
    f = torch.compile(loss, mode=mode) if mode else loss
    with torch.cuda.stream(torch.cuda.Stream() if on_side_stream else None):
        for scale in 1, 2, 3:
            tensors = [torch.tensor(scale * x, device="cuda", requires_grad=True) for x in (X, W)]
            found = [y.cpu().numpy() for y in torch.autograd.grad(f(*tensors), tensors)]
            assert_close(found, nb.grad(loss, (0, 1))(scale * X, scale * W), 2e-4)


def test_pytorch_reads_a_result_through_dlpack(torch_on_gpu):
    assert_close(torch_on_gpu.from_dlpack(nb.tanh(nb.to_device(X))).cpu().numpy(), np.tanh(X))


@pytest.mark.parametrize("is_jitted", [False, True])
def test_jax(jax_on_gpu, is_jitted):
    jax = jax_on_gpu
    gradient = jax.jit(jax.grad(loss, (0, 1))) if is_jitted else jax.grad(loss, (0, 1))
    found = gradient(jax.numpy.asarray(X), jax.numpy.asarray(W))
    assert_close(list(map(np.asarray, found)), nb.grad(loss, (0, 1))(X, W), 2e-4)


def test_an_eager_result_stays_jaxs_own(jax_on_gpu):
    x = jax_on_gpu.numpy.asarray(X)
    y = nb.tanh(x)
    for _ in range(8):
        gc.collect()
        nb.negative(x)
    assert_close(np.asarray(y), np.tanh(X))
