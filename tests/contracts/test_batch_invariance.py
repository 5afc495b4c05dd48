"""On the CPU, a row's bits do not depend on how many rows share its call."""

import numpy as np
import pytest

import numbaops as nb

from ..cases import cast, normal, only_if
from . import assert_same_bits

COUNTS = *range(1, 15), 31, 200


def single(*shape, seed=0):
    return normal(*shape, seed=seed).astype(np.float32)


def assert_invariant(function, *arrays):
    whole = function(*arrays)
    for count in COUNTS:
        for part in slice(count), slice(-count, None):
            assert_same_bits(function(*(x[part] for x in arrays)), whole[part])


@pytest.mark.xdist_group("packing")
@pytest.mark.parametrize("format", ["float32", "float16", "bfloat16", "int8", "int4"])
def test_linear_with_a_packed_weight(format):
    weight, bias = nb.pack(single(130, 1100), format), single(130)
    assert_invariant(lambda x: nb.linear(x, weight, bias), single(401, 1100))


@pytest.mark.xdist_group("softmax")
@pytest.mark.parametrize("length", [2, 3, 8, 9, 100, 577])
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "layer_norm", "rms_norm", "normalize"])
def test_ops_along_the_last_axis(name, length):
    assert_invariant(getattr(nb, name), 3 * single(1500, length))


@only_if(lambda case: case.record.forward.formula and not case.own)
def test_elementwise_ops(case):
    example = cast(case.example, np.float32)
    arrays = {name: np.resize(x, (1500, 7)) for name, x in example.items() if isinstance(x, np.ndarray)}
    assert_invariant(lambda *values: case.op(**example | dict(zip(arrays, values))), *arrays.values())


def test_fused_loops():
    gain = single(1100)
    function = nb.jit(lambda x: x * gain + nb.swiglu(x, x * x + 1) * nb.gelu(x))
    x = single(300, 1100)
    for count in 1, 8:
        assert_same_bits(function(x[-count:]), function(x)[-count:])


@pytest.mark.xdist_group("attention")
@pytest.mark.parametrize("options", [{}, {"window": 300, "softcap": 5.0}], ids=["plain", "window"])
def test_attention_in_prefill_in_chunks_and_in_decoding(options):
    q, k, v = single(3, 4, 600, 40), single(3, 2, 600, 40, seed=1), single(3, 2, 600, 48, seed=2)
    options = options | {"is_causal": True, "enable_gqa": True}
    whole = nb.scaled_dot_product_attention(q, k, v, **options)
    for start, stop in (0, 1), (16, 17), (255, 256), (256, 257), (599, 600), (100, 228), (250, 270):
        cache = np.full((1, 2, 777, 40), np.nan, np.float32), np.full((1, 2, 777, 48), np.nan, np.float32)
        for kept, new in zip(cache, (k, v)):
            nb.update_cache(kept, new[1:2, :, :stop], np.arange(stop))
        part = nb.scaled_dot_product_attention(q[1:2, :, start:stop], *cache, key_lengths=[stop], **options)
        assert_same_bits(part, whole[1:2, :, start:stop])


@pytest.mark.xdist_group("attention")
def test_attention_with_any_padding():
    q, k, v = (single(2, 2, 300, 24, seed=seed) for seed in range(3))
    alone = nb.scaled_dot_product_attention(*(x[1:, :, :70] for x in (q, k, v)))
    mask = np.arange(300) < np.reshape([300, 70], (2, 1, 1, 1))
    for options in {"key_lengths": [300, 70]}, {"attn_mask": mask}:
        assert_same_bits(nb.scaled_dot_product_attention(q, k, v, **options)[1:, :, :70], alone)
