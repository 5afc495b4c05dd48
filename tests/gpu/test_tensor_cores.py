"""Convolution and attention on tensor cores, against the CPU's float32."""

import ml_dtypes
import numpy as np
import pytest

import numbaops as nb
from numbaops._dispatch import gpu_calls
from numbaops._runtime.arrays import SKIP
from numbaops._runtime.cuda import commands, tensor_cores
from numbaops.testing import assert_close

from ..cases import cast, normal
from ..devices import mapped, through_device

BFLOAT16 = ml_dtypes.bfloat16
TOLERANCE = {np.float16: 3e-3, BFLOAT16: 2.4e-2, np.float32: 3e-3}
"""TF32 has the 11 bits of float16."""


@pytest.fixture
def launched(gpu, monkeypatch):
    """The names of the kernels that are launched, with TF32 allowed. No quick test makes their cubins."""
    monkeypatch.delenv("NUMBAOPS_SKIP_CUBINS", raising=False)
    names, original = [], commands.Launch.__init__
    monkeypatch.setattr(tensor_cores, "_ALLOWS_TF32", True)
    monkeypatch.setattr(gpu_calls, "_calls", {})
    monkeypatch.setattr(
        commands.Launch,
        "__init__",
        lambda self, *args: names.append(args[0].__name__) or original(self, *args),
    )
    return names


def check(op, dtype, *arrays, backward=None, **options):
    arrays = cast(list(arrays), dtype)
    wide = mapped(lambda x: x.astype(np.float32) if x.dtype == dtype else x, arrays)
    expected = op(*wide, **options)
    assert_close(through_device(op)(*arrays, **options), expected, TOLERANCE[dtype])
    if backward is not None:
        grad = (normal(*expected.shape) * backward.pop("scale", 1)).astype(dtype)
        found = through_device(op.backward)(grad, *arrays, **options, **backward)
        assert_close(
            found, op.backward(grad.astype(np.float32), *wide, **options, **backward), TOLERANCE[dtype]
        )


CONVOLUTIONS = {
    "several tiles": (nb.conv2d, (2, 9, 9, 8), (66, 9, 3, 1), {"padding": 1}),
    "groups and strides": (
        nb.conv2d,
        (3, 12, 7, 8),
        (14, 6, 2, 3),
        {"stride": (3, 2), "dilation": (1, 2), "groups": 2},
    ),
    "parts of the depth": (nb.conv1d, (1, 6, 600), (6, 6, 2), {}),
    "transposed": (nb.conv_transpose2d, (1, 7, 3, 4), (7, 7, 3, 2), {"stride": 2, "padding": (1, 0)}),
    "volumes": (nb.conv3d, (1, 3, 3, 4, 4), (7, 3, 2, 2, 2), {"padding": 1}),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, np.float16) for name in CONVOLUTIONS), ("transposed", BFLOAT16), ("transposed", np.float32)],
)
def test_convolution(launched, name, dtype):
    op, x, weight, options = CONVOLUTIONS[name]
    check(op, dtype, normal(*x), normal(*weight), normal(weight[0]), backward={}, **options)
    assert launched.count("convolve_words") >= 3 and "convolution_product" not in launched


attention = nb.scaled_dot_product_attention


def inputs(queries, keys, features, heads=1, key_heads=1, samples=1):
    shapes = [(heads, queries, features), (key_heads, keys, features), (key_heads, keys, features - 3)]
    return [normal(samples, *shape, seed=k) for k, shape in enumerate(shapes)]


@pytest.fixture
def alone(launched, monkeypatch):
    """The plain kernels are kept from computing anything again."""
    from numbaops._ops.attention import cuda

    launch = cuda.launch_blocks
    monkeypatch.setattr(cuda, "launch_blocks", lambda kernel, blocks, *args: launch(kernel, 0, *args))
    yield
    assert "attend_words" in launched


@pytest.mark.usefixtures("alone")
@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ((70, 70, 20), {"is_causal": True}),
        ((17, 100, 9, 4, 2, 2), {"is_causal": True, "enable_gqa": True, "key_lengths": np.array([90, 5])}),
        ((100, 90, 9), {"window": 20}),
        ((20, 33, 9), {}),
    ],
)
def test_attention(shapes, options):
    check(attention, np.float16, *inputs(*shapes), backward={}, **options)


@pytest.mark.usefixtures("alone")
@pytest.mark.parametrize(("dtype", "features"), [(BFLOAT16, 128), (np.float32, 20)])
def test_attention_with_every_option(dtype, features):
    options = {"dropout_p": 0.2, "seed": 3, "softcap": 2.0}
    mask, out = normal(20, 35) > -1, (None, None, None, SKIP)
    check(attention, dtype, *inputs(20, 35, features), mask, backward={"out": out}, **options)


@pytest.mark.usefixtures("alone")
def test_small_gradients_keep_their_digits_in_float16():
    query, key, value = inputs(20, 33, 9)
    check(
        attention,
        np.float16,
        query / 300,
        key * 300,
        value / 30,
        backward={"scale": 1e-3, "out": (None, SKIP, SKIP, SKIP)},
    )


def test_nan_under_the_mask_has_no_effect(launched):
    query, key, value = inputs(20, 33, 9)
    key[..., 30:, :] = value[..., 30:, :] = np.nan
    check(attention, np.float16, query, key, value, backward={}, key_lengths=np.array([30]))
    assert "attend_words" in launched
