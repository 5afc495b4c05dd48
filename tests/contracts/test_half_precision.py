"""float16 and bfloat16 are computed in float32, and rounded once."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numbaops as nb
from numbaops import reference
from numbaops.testing import check_against, check_backward

from ..cases import cast, is_float, normal, only_if
from ..core import scripts
from ..devices import leaves, mapped
from . import assert_same_bits, calls

BFLOAT16 = ml_dtypes.bfloat16
both = pytest.mark.parametrize("dtype", [np.float16, BFLOAT16], ids=["float16", "bfloat16"])


def converted(tree, old, new):
    with np.errstate(over="ignore", invalid="ignore"):
        return mapped(lambda x: x.astype(new) if getattr(x, "dtype", None) == old else x, tree)


def assert_rounds_once(function, arguments, dtype):
    found, single = function(**arguments), function(**converted(arguments, dtype, np.float32))
    expected = converted(single, np.float32, dtype)
    assert [getattr(y, "dtype", None) for y in leaves(found)] == [
        getattr(y, "dtype", None) for y in leaves(expected)
    ]
    assert_same_bits(*converted((found, expected), dtype, np.float32))


@only_if(lambda case: any(map(is_float, leaves(case.example))))
def test_bfloat16_is_computed_in_float32(case):
    for function, arguments in calls(case, converted(cast(case.example, BFLOAT16), BFLOAT16, np.float32)):
        assert_rounds_once(function, converted(arguments, np.float32, BFLOAT16), BFLOAT16)


TUNED = "add gelu softmax log_softmax layer_norm matmul linear scaled_dot_product_attention".split()


@only_if(lambda case: case.name in TUNED)
def test_the_tuned_paths_convert_too(case):
    for large in case.large():
        for function, arguments in calls(case, cast(large, np.float16)):
            assert_rounds_once(function, arguments, np.float16)


@both
@pytest.mark.parametrize("rows", [1, 30])
def test_float32_rows_multiply_a_half_precision_weight_where_it_lies(dtype, rows):
    x, weight = normal(rows, 1000).astype(np.float32), normal(2000, 1000).astype(dtype)
    assert_same_bits(nb.linear(x, weight), nb.linear(x, weight.astype(np.float32)))
    nb.release_memory()
    tracemalloc.start()
    try:
        nb.linear(x, weight)
        assert tracemalloc.get_traced_memory()[1] < weight.nbytes / 8
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["relu", "softmax", "rms_norm"])
def test_no_copy_is_made_around_the_op(name):
    x = normal(1000, 1000).astype(BFLOAT16)
    out = getattr(nb, name)(x)
    nb.release_memory()
    tracemalloc.start()
    try:
        getattr(nb, name)(x, out=out)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 8
    finally:
        tracemalloc.stop()


def rounded(ops, values, dtype):
    cache = np.zeros((1, 1, 1, values.size), dtype)
    ops.update_cache(cache, values.reshape(cache.shape), np.array([0]))
    return cache.ravel().astype(np.float32)


def test_bfloat16_rounds_ties_to_even_and_keeps_nan(ops):
    values = np.uint32([0x3F808000, 0x3F818000, 0x7F800001, 0xFFFFFFFF, 0x7F7FFFFF]).view(np.float32)
    assert_array_equal(rounded(ops, values, BFLOAT16), [1, 1.015625, np.nan, np.nan, np.inf])


@both
def test_every_value_loads_and_the_neighbours_of_every_tie_round(dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    exact = converted(every, dtype, np.float32)
    assert_array_equal(nb.multiply(np.float32(1), every), exact)
    tie = 1 << (15 if dtype is BFLOAT16 else 12)
    values = (exact.view(np.uint32)[:, None] + np.uint32([0, tie - 1, tie, tie + 1])).view(np.float32).ravel()
    assert_array_equal(
        rounded(nb, values, dtype), converted(converted(values, np.float32, dtype), dtype, np.float32)
    )


def test_the_two_promote_to_float32_and_numbers_do_not_promote():
    a, b = np.float16([1, 2]), np.array([3, 4], BFLOAT16)
    assert_same_bits((nb.add(a, b), nb.add(b, a)), (np.float32([4, 6]),) * 2)
    for y in nb.multiply(b, 0.5), nb.multiply(0.5, b), nb.multiply(0.5, b, out=b.copy()):
        assert y.dtype == BFLOAT16 and y.tolist() == [1.5, 2]


@both
def test_the_tape_and_jit_keep_the_dtype(dtype):
    def loss(w, x, ids):
        hidden = nb.gelu(nb.linear(x[ids], w) * 0.5 + (x[ids, :1] > 0))
        return nb.layer_norm(np.concatenate([hidden, np.ones_like(hidden)], 1))[:, 0].sum()

    arguments = normal(6, 20).astype(dtype), normal(5, 20).astype(dtype), np.array([3, 1])
    expected = nb.value_and_grad(loss)(*converted(arguments, dtype, np.float32))
    for function in nb.value_and_grad(loss), nb.jit(nb.value_and_grad(loss)):
        found = function(*arguments)
        assert [y.dtype for y in found] == [dtype] * 2
        nb.testing.assert_close(found, expected)


def test_a_front_that_jit_compiles_takes_half_precision():
    function = nb.jit(lambda x, eps: nb.rms_norm(x, eps=eps))
    assert_rounds_once(function, {"x": normal(3, 40).astype(BFLOAT16), "eps": 0.1}, BFLOAT16)


def test_bfloat16_on_the_gpu(gpu):
    x = normal(3, 5).astype(BFLOAT16)
    function = nb.grad(lambda x: nb.softmax(x)[0, 0])
    for call in function, nb.jit(function):
        found = nb.to_numpy(call(nb.to_device(x)))
        assert found.dtype == BFLOAT16
        nb.testing.assert_close(found, function(x))


def test_the_checkers_take_bfloat16():
    x = normal(3, 5).astype(BFLOAT16)
    check_against(nb.tanh, reference.tanh, x)
    check_backward(reference.tanh, nb.tanh_backward, x)
    with pytest.raises(AssertionError):
        check_against(nb.sin, reference.tanh, x)


def test_pytorchs_bfloat16(torch):
    x = torch.linspace(-2, 2, 12).to(torch.bfloat16).reshape(3, 4).requires_grad_()
    for function in nb.softmax, torch.compile(lambda x: nb.softmax(x), backend="aot_eager"):
        y = function(x)
        torch.testing.assert_close(y, x.softmax(-1))
        torch.testing.assert_close(*(torch.autograd.grad(z[0, 0], x) for z in (y, x.softmax(-1))))


def test_jaxs_bfloat16():
    jax = pytest.importorskip("jax")
    x = normal(3, 4).astype(BFLOAT16)
    found = jax.jit(jax.grad(lambda x: nb.tanh(x).sum()))(jax.numpy.asarray(x))
    assert found.dtype == BFLOAT16
    nb.testing.assert_close(np.asarray(found), nb.tanh_backward(np.ones_like(x), x))


def test_ml_dtypes_is_not_needed(torch):
    source = """
        import sys
        assert "ml_dtypes" not in sys.modules
        sys.modules["ml_dtypes"] = None
        import torch
        x = torch.ones(1, 2, dtype=torch.bfloat16, requires_grad=True)
        y = nb.linear(x, nb.pack([[1.0, 2.0]], "bfloat16"))
        print(y.dtype, y.item(), torch.autograd.grad(y, x)[0].tolist())
    """
    assert scripts.run(source) == "torch.bfloat16 3.0 [[1.0, 2.0]]"
