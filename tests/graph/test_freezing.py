"""With ``freeze=True``, constants are folded, weights packed, and images kept channels-last."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference

from ..contracts import assert_same_bits

pytestmark = pytest.mark.xdist_group("freezing")


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng((seed, *shape)).standard_normal(shape).astype(dtype)


def steps(f, *args):
    return [line.split(" = ")[1].split("(")[0] for line in f.explain(*args).splitlines()[1:]]


def assert_close(found, expected):
    assert found.shape == expected.shape
    assert found.flags.c_contiguous
    scale = np.sqrt(np.mean(expected[np.isfinite(expected)] ** 2))
    assert_allclose(found, expected, rtol=0, atol=(2e-5 if found.dtype == np.float32 else 1e-12) * scale)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@settings(max_examples=150)
@given(
    st.integers(1, 2),
    st.sampled_from([(1, 3, 20), (1, 17, 70), (1, 70, 5), (3, 2, 7), (2, 18, 66), (21, 1, 1), (32, 1, 1)]),
    pairs(1, 19),
    pairs(1, 4),
    pairs(1, 3),
    pairs(0, 4),
    pairs(1, 2),
)
def test_a_frozen_convolution_matches_the_reference(batch, channels, size, taps, stride, padding, dilation):
    assume(all(n + 2 * p > d * (k - 1) for n, p, d, k in zip(size, padding, dilation, taps)))
    groups, inputs, outputs = channels
    x, weight = normal(batch, groups * inputs, *size), normal(groups * outputs, inputs, *taps)
    bias, options = normal(groups * outputs), (stride, padding, dilation, groups)
    f = nb.jit(lambda x: nb.conv2d(x, weight, bias, *options), freeze=True)
    assert_close(f(x), reference.conv2d(x, weight, bias, *options))
    assert {"packed conv", "depthwise conv"} & {*steps(f, x)}


@pytest.mark.parametrize("size", [(14, 14), (13, 17), (3, 50), (34, 31)])
@pytest.mark.parametrize(("padding", "inputs", "outputs"), [(1, 32, 32), (2, 35, 70), ((1, 0), 33, 130)])
def test_winograd_matches_the_reference(size, padding, inputs, outputs):
    x, weight, bias = normal(2, inputs, *size), normal(outputs, inputs, 3, 3), normal(outputs)
    f = nb.jit(lambda x: nb.conv2d(x, weight, bias, padding=padding), freeze=True)
    assert_close(f(x), reference.conv2d(x, weight, bias, padding=padding))
    assert "Winograd conv" in steps(f, x)


@pytest.mark.parametrize("fill", [-9999.0, 1e30, 3e38, np.inf, np.nan])
@pytest.mark.parametrize("place", [(0, 0), (5, 6), (4, 7), (16, 16)])
def test_a_fill_value_reaches_only_the_windows_that_hold_it(fill, place):
    x, weight = normal(1, 32, 17, 17), normal(32, 32, 3, 3) / 16
    f = nb.jit(lambda x: nb.conv2d(x, weight, padding=1), freeze=True)
    clean, reached = reference.conv2d(x, weight, padding=1), np.zeros(x.shape[2:], bool)
    x[0, 3, *place] = fill
    reached[tuple(slice(max(i - 1, 0), i + 2) for i in place)] = True
    found = f(x)
    assert_allclose(found[..., ~reached], clean[..., ~reached], atol=2e-5)
    expected, size = reference.conv2d(x, weight, padding=1), abs(fill) / 16 if np.isfinite(fill) else 0
    assert_allclose(found[..., reached], expected[..., reached], rtol=0, atol=2e-5 * size)


def network(ops, dtype):
    """A stem, a residual block, an inverted bottleneck and a classifier."""
    shapes = (40, 3, 5, 5), (40, 40, 3, 3), (100, 40, 1, 1), (100, 1, 3, 3), (10, 40)
    stem, square, expand, depthwise, head = (normal(*shape, dtype=dtype) / 8 for shape in shapes)
    gain, shift, mean, spread = normal(4, 100, dtype=dtype)

    def norm(x):
        return ops.batch_norm(x, *[v[: x.shape[1]] for v in (gain, shift, mean, spread**2 + 0.5)])

    def forward(x):
        x = ops.max_pool2d(ops.relu(norm(ops.conv2d(x, stem, None, 2, 2))), 3, 2, 1)
        x = ops.relu(x + norm(ops.conv2d(x, square, padding=1)))
        x = ops.clip(norm(ops.conv2d(x, expand)), 0, 6)
        x = ops.clip(norm(ops.conv2d(x, depthwise, stride=2, padding=1, groups=100)), 0, 6)
        x = ops.conv2d(x, expand.reshape(40, 100, 1, 1))
        return ops.adaptive_avg_pool2d(x, 1).reshape(len(x), -1) @ head.T + shift[:10]

    return forward


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_network_folds_its_norms_and_moves_no_element_between_layers(dtype):
    f, x = nb.jit(network(nb, dtype), freeze=True), normal(2, 3, 61, 57, dtype=dtype)
    assert [step for step in steps(f, x) if step not in ("mean", "sum")] == [
        "fused[packed conv, relu]",
        "channels-last max_pool",
        "fused[Winograd conv, add, relu]",
        "fused[packed conv, clip]",
        "fused[depthwise conv, clip]",
        "packed conv",
        "packed linear",
    ]
    other = normal(*x.shape, seed=1, dtype=dtype)
    assert_close(f(other), network(reference, dtype)(other))


def test_the_bits_do_not_depend_on_the_threads_at_the_trace_or_at_the_call():
    x, threads, results = normal(1, 3, 120, 120), nb.get_num_threads(), []
    try:
        for tracing, calling in (1, 1), (2, 3), (7, 2):
            nb.set_num_threads(tracing)
            f = nb.jit(network(nb, np.float32), freeze=True).compile(x)
            nb.set_num_threads(calling)
            results.append(f(x))
    finally:
        nb.set_num_threads(threads)
    assert_same_bits(results[0], results[1])
    assert_same_bits(results[0], results[2])


@pytest.mark.parametrize("options", [(2,), (3, 2, 1), ((2, 3), 2, (1, 0), True)])
def test_channels_last_pooling_keeps_nan_and_infinities(options):
    x, weight = normal(2, 20, 9, 21), np.ones((20, 1, 1, 1), np.float32)
    x[0, 1, 4, 7], x[1, 19, :3], x[1, 2, 8, 20] = np.nan, -np.inf, np.inf
    f = nb.jit(lambda x: nb.max_pool2d(nb.conv2d(x, weight, groups=20), *options), freeze=True)
    assert_array_equal(f(x), reference.max_pool2d(x, *options))
    assert "channels-last max_pool" in steps(f, x)


@pytest.mark.parametrize("shape", [(1100,), (1, 1100), (3, 67, 1100)])
def test_a_dense_layer_takes_its_residual_and_activation(shape):
    x, weight, bias, skip = normal(*shape), normal(150, 1100) / 32, normal(150), normal(*shape[:-1], 150)
    f = nb.jit(lambda x, skip: nb.relu(nb.linear(x, weight, bias) + skip), freeze=True)
    assert_close(f(x, skip), np.maximum(reference.linear(x, weight, bias) + skip, 0))
    assert steps(f, x, skip) == ["fused[packed linear, add, relu]"]


def test_a_one_dimensional_convolution_is_packed():
    x, weight = normal(2, 20, 50), normal(24, 20, 4)
    f = nb.jit(lambda x: nb.conv1d(x, weight, padding="same", dilation=3), freeze=True)
    assert_close(f(x), reference.conv1d(x, weight, padding=(4 * 3 - 3) // 2 + 1, dilation=3)[..., 1:])
    assert "packed conv" in steps(f, x)


def test_a_result_that_is_read_twice_is_not_folded():
    x, weight, gain = normal(4, 8), normal(8, 8), normal(8)
    f = nb.jit(lambda x: ((y := nb.linear(x, weight)) * gain, y), freeze=True)
    scaled, plain = f(x)
    assert_close(plain, reference.linear(x, weight))
    assert_close(scaled, reference.linear(x, weight) * gain)


@pytest.mark.parametrize("gain", [0.0, 1e-30, 1e30, np.inf, np.nan])
def test_folding_changes_no_result_at_infinities(gain):
    x, weight = np.float32([[np.inf, 1], [0, 1]]), np.float32([[1e-20, 1], [1e20, 1]] * 2)

    def f(x):
        return nb.multiply(nb.linear(x, weight), np.full(4, gain, np.float32))

    assert_allclose(nb.jit(f, freeze=True)(x), f(x), rtol=1e-6)


def test_an_infinite_weight_meets_the_padding_as_it_does_in_the_op():
    x, weight = np.ones((1, 8, 4, 4), np.float32), np.ones((8, 1, 3, 3), np.float32)
    weight[0, 0, 0, 0] = np.inf

    def f(x):
        return nb.conv2d(x, weight, padding=1, groups=8)

    assert_array_equal(nb.jit(f, freeze=True)(x), f(x))


def test_weights_are_converted_once_and_later_changes_are_ignored():
    x, weight = normal(4, 8), normal(8, 8, dtype=np.float16)
    f, expected = nb.jit(lambda x: nb.linear(x, weight), freeze=True), reference.linear(x, weight)
    assert steps(f, x) == ["packed linear"]
    weight[...] = 0
    assert_close(f(x), expected)


def test_a_gradient_passes_through_frozen_layers():
    x, forward = normal(1, 3, 24, 24), network(nb, np.float32)
    saliency = nb.grad(lambda x: forward(x).sum())
    assert_close(nb.jit(saliency, freeze=True)(x), saliency(x))


@pytest.mark.parametrize("dtypes", ["eee", "fee", "ffe", "efe"])
def test_a_frozen_layer_may_mix_half_precision(dtypes):
    x, weight, bias = (normal(*shape).astype(dtype) for shape, dtype in zip([(4, 8), (8, 8), (8,)], dtypes))

    def f(x):
        return nb.linear(x, weight, bias) * bias

    np.testing.assert_allclose(nb.jit(f, freeze=True)(x), f(x), 5e-3, 1e-5, strict=True)
