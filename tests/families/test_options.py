"""Options that change the form of a call, or that have kernels of their own."""

import itertools

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference
from numbaops.testing import assert_close

from ..cases import normal, uniform

INF, NAN = np.inf, np.nan


def test_clip_broadcasts_with_its_bounds(ops):
    x, low, high = (np.float32(a) for a in (normal(5), normal(3, 1), normal(3, 5)))
    for bounds in (low, high), (None, high), (low, 0.5):
        assert_array_equal(ops.clip(x, *bounds), np.clip(x, *bounds), strict=True)
    assert_array_equal(ops.clip_backward(high, x, low), (high * (x >= low)).sum(0))
    assert_array_equal(ops.clip(np.float32([NAN, 1]), np.float32([0, NAN])), [NAN, NAN])


def test_a_bound_that_is_a_number_leaves_the_dtype():
    for bound in np.float64(0), np.array(0.0), np.array(0):
        assert nb.clip(np.float32([1]), bound).dtype == np.float32


def test_clip_names_bounds_that_do_not_broadcast():
    with pytest.raises(ValueError, match=r"^clip: x and its bounds have shapes \(3,\) and \(2,\)"):
        nb.clip(np.ones(3), [0, 1])


@pytest.mark.parametrize("shape", [(2, 3, 11), (3, 9, 40), (2, 2, 6, 7, 8)])
def test_max_pooling_gives_pytorchs_indices(ops, torch, shape):
    rank = {11: 1, 40: 2, 8: 3}[shape[-1]]
    name, x = f"max_pool{rank}d", normal(*shape).round()  # with ties
    options = {"kernel_size": 3, "stride": 2, "padding": 1, "dilation": 2, "return_indices": True}
    y, indices = getattr(ops, name)(x, **options)
    tensor = torch.tensor(x, requires_grad=True)
    theirs = getattr(torch.nn.functional, name)(tensor, **options)
    for expected in [a.detach().numpy() for a in theirs], getattr(reference, name)(x, **options):
        assert_array_equal(y, expected[0])
        assert_array_equal(indices, expected[1], strict=True)
    theirs[0].backward(torch.tensor(y))
    assert_array_equal(getattr(ops, f"{name}_backward")((y, None), x, **options), tensor.grad)


@pytest.mark.parametrize("transform", [numba.njit, nb.jit])
def test_variants_compile(transform):
    def f(x, low):
        y, indices = nb.max_pool2d(nb.clip(x, low), 2, return_indices=True)
        return y, indices, nb.clip_backward(x, x, low)

    x = np.float32(normal(2, 4, 6))
    assert_close(transform(f)(x, x[0, 0]), f(x, x[0, 0]))


def test_a_window_that_holds_no_pixel_is_refused():
    with pytest.raises(ValueError, match="max_pool1d: dilation is 3, so a window steps over"):
        nb.max_pool1d(np.ones((1, 2)), 2, 1, 1, dilation=3)


def test_a_divisor_of_one_sums_each_window(ops):
    x = np.float32([[1, 2, 4, 3e38, 3e38, 0]])
    assert_array_equal(ops.avg_pool1d(x, 3, divisor_override=1), [[7, INF]])


@pytest.mark.parametrize("ord", [0.5, 3, 100])
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_powers_in_a_norm_stay_in_range(ops, ord, scale):
    x = np.float32([3, 0, -4])
    y = np.linalg.norm(np.float64(x), ord)
    assert_allclose(ops.norm(x * scale, ord=ord), y * scale, 1e-5)
    slopes = np.sign(x) * (np.abs(np.float64([3, 1, 4])) / y) ** (ord - 1)
    assert_allclose(ops.norm_backward(np.float32(1), x * scale, ord=ord), slopes, 1e-4)
    assert_allclose(ops.normalize(x * scale, eps=0, ord=ord), x / y, 1e-5)


def test_a_norm_of_any_order_keeps_zeros_infinities_and_nan(ops):
    x = np.float32([[0, 0], [INF, 1], [NAN, 1]])
    assert_array_equal(ops.norm(x, 1, ord=3), [0, INF, NAN])
    assert_array_equal(ops.normalize(x[:1], eps=0, ord=3), [[0, 0]])


def test_a_sharp_softplus_does_not_overflow(ops):
    assert_array_equal(ops.softplus(np.float32([3e38, -3e38]), 4.0), np.float32([3e38, 0]))


def test_the_first_largest_in_a_bag_takes_the_gradient(ops):
    table, ids = np.float32([[-INF, 1, 1], [-INF, 1, NAN], [9, 9, 9]]), np.array([[1, 0, 2], [2, 2, 2]])
    assert_array_equal(ops.embedding_bag(ids, table, None, "max", 2), [[-INF, 1, NAN], [0, 0, 0]])
    dtable = ops.embedding_bag_backward(np.ones((2, 3), np.float32), ids, table, None, "max", 2)
    assert_array_equal(dtable, [[0, 0, 0], [1, 1, 1], [0, 0, 0]])


def test_shuffled_pixels_keep_the_signs_of_zeros(ops):
    assert np.signbit(ops.pixel_shuffle(np.full((4, 1, 1), -0.0, np.float32), 2)).all()


@pytest.mark.parametrize(
    ("mode", "padding"),
    list(itertools.product(["nearest", "bilinear", "bicubic"], ["zeros", "border", "reflection"])),
)
def test_each_way_of_sampling_is_pytorchs(torch, mode, padding):
    for aligned, shape in itertools.product([False, True], [(4, 5), (1, 3)]):
        x, grid = normal(2, 3, *shape), uniform(2, 3, 7, 2, low=-5, high=5) ** 3 / 25
        tensors = [torch.tensor(a, requires_grad=True) for a in (x, grid)]
        theirs = torch.nn.functional.grid_sample(*tensors, mode, padding, aligned)
        y, pullback = nb.vjp(nb.grid_sample, x, grid, aligned, mode, padding)
        theirs.backward(torch.tensor(y))
        for ours in y, reference.grid_sample(x, grid, aligned, mode, padding):
            assert_allclose(ours, theirs.detach(), atol=1e-12)
        assert_close(pullback(y), tuple(a.grad.numpy() for a in tensors), 1e-9, 1e-11)
        assert np.isnan(nb.grid_sample(x, grid * NAN, aligned, mode, padding)).all()
