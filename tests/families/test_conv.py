from pathlib import Path

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference
from numbaops._ops.conv import direct, direct_tiles, direct_weight
from numbaops.testing import assert_close

from ..cases import cast, normal
from ..cases.conv import layer
from ..core.scripts import run

pytestmark = pytest.mark.xdist_group("conv")

PATHS = {
    "winograd": ((3, 17, 14, 13), (18, 17, 3, 3), {"padding": 1}),
    "strided": ((2, 3, 14, 13), (13, 3, 3, 3), {"padding": 1, "stride": 2}),
    "pointwise": ((2, 5, 14, 13), (13, 5, 1, 1), {}),
    "depthwise": ((2, 3, 14, 13), (3, 1, 3, 3), {"padding": 1, "groups": 3}),
}


@pytest.fixture(params=PATHS)
def arguments(request):
    x, weight, options = PATHS[request.param]
    return cast(layer(x, weight, **options), np.float32)


def gradient_for(arguments):
    return np.float32(normal(*reference.conv2d(**arguments).shape))


def test_a_stride_leaves_the_unused_input_without_gradient(ops):
    x, weight = np.zeros((1, 1, 6), np.float32), np.ones((1, 1, 3), np.float32)
    dx, _, dbias = ops.conv1d_backward(np.ones((1, 1, 2), np.float32), x, weight, stride=2)
    assert_array_equal(dx, [[[1, 1, 2, 1, 1, 0]]])
    assert dbias is None


def test_same_padding_puts_the_odd_pixel_last(ops):
    x, weight = np.float32([[[[1, 2], [4, 8]]]]), np.ones((1, 1, 2, 2), np.float32)
    assert_array_equal(ops.conv2d(x, weight, padding="same"), [[[[15, 10], [12, 8]]]])
    assert_array_equal(ops.conv2d(x, weight, padding="valid"), [[[[15]]]])


def test_compiled_code_takes_named_padding_and_options_known_only_at_run_time():
    @numba.njit
    def both(x, weight, stride):
        return nb.conv2d(x, weight, padding="same"), nb.conv2d(x, weight, None, stride, (stride, 0))

    x, weight = np.float32(normal(1, 2, 7, 6)), np.float32(normal(3, 2, 2, 3))
    expected = reference.conv2d(x, weight, padding="same"), reference.conv2d(x, weight, None, 2, (2, 0))
    assert_close(both(x, weight, 2), expected)
    with pytest.raises(ValueError, match=r"conv2d: stride is 0.* \(1, 2, 7, 6\)"):
        both(x, weight, 0)


def test_each_gradient_alone_is_that_of_the_backward(arguments):
    grad = gradient_for(arguments)
    dx, dweight, _ = nb.conv2d_backward(grad, **arguments)
    assert_array_equal(nb.conv2d_backward_input(grad, **arguments), dx)
    assert_array_equal(nb.conv2d_backward_weight(grad, **arguments), dweight)
    for function in nb.conv2d_backward_input, nb.conv2d_backward_weight:
        with pytest.raises(ValueError, match=f"^{function.__name__}: grad has shape"):
            function(grad[:, :, 1:], **arguments)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_reaches_only_the_sums_that_hold_it(arguments, value):
    """By linearity, those are the sums that change when the value is 1 and not 0."""
    grad = gradient_for(arguments)
    calls = [
        (arguments["x"], lambda: nb.conv2d(**arguments)),
        (arguments["x"], lambda: nb.conv2d_backward_weight(grad, **arguments)),
        (grad, lambda: nb.conv2d_backward_input(grad, **arguments)),
    ]
    for array, call in calls:
        results = []
        for array[1, 2, 4, 0] in 1, value, 0:
            results.append(call())
        at_one, at_value, at_zero = results
        slope = at_one - at_zero
        reached = np.abs(slope) > 1e-3 * np.abs(slope).max()
        assert 0 < reached.sum() < reached.size
        assert_close(at_value[reached], slope[reached] * value)
        assert_close(at_value[~reached], at_zero[~reached])


FILLED = {
    "one value": np.s_[1, 3, 9, 6],
    "a pixel": np.s_[1, :, 9, 6],
    "the last corner": np.s_[2, :, -1, -1],
    "a border": np.s_[:, :, :, 0],
    "nearly all": np.s_[0, :, 3:],
}


@pytest.mark.parametrize("fill", [-999, -9999, 1e6, -1e9])
@pytest.mark.parametrize("place", FILLED)
@pytest.mark.parametrize("padding", [0, 1, 2])
def test_a_fill_value_leaves_the_results_whose_windows_lack_it(fill, place, padding):
    x, weight = np.float32(normal(3, 67, 18, 21)), np.float32(normal(67, 67, 3, 3))
    filled, marks = x.copy(), np.zeros_like(x)
    filled[FILLED[place]], marks[FILLED[place]] = fill, 1
    source = np.empty((3, 67, 20 - 2 * padding, 23 - 2 * padding), np.float32)
    for call in (
        lambda x, weight: nb.conv2d(x, weight, padding=padding),
        lambda x, weight: nb.conv_transpose2d(x, weight, padding=padding),
        lambda grad, weight: nb.conv2d_backward_input(grad, source, weight, padding=padding),
    ):
        clean, lacks = call(x, weight), call(marks, np.ones_like(weight)) < 0.5
        assert np.abs(call(filled, weight) - clean)[lacks].max() < 1e-3 * clean.std()


@pytest.mark.parametrize("fill", range(200, 900, 50))
def test_a_value_on_either_side_of_the_contrast_limit_leaves_its_neighbours(fill):
    """Each image has it at another of the 16 places in a tile."""
    x, weight = np.float32(normal(16, 64, 16, 16)), np.float32(normal(64, 64, 3, 3))
    marks = np.zeros_like(x)
    marks[range(16), :, 4 + np.arange(16) // 4, 4 + np.arange(16) % 4] = 1
    clean, lacks = nb.conv2d(x, weight, padding=1), nb.conv2d(marks, np.ones_like(weight), padding=1) < 0.5
    filled = nb.conv2d(np.where(marks, np.float32(-fill), x), weight, padding=1)
    assert np.abs(filled - clean)[lacks].max() < 1e-3 * clean.std()


@pytest.mark.parametrize("fill", [-9999, 1e6, -1e9])
@pytest.mark.parametrize("holder", [0, 1], ids=["grad", "x"])
@pytest.mark.parametrize(("first", "last"), [(6, 6), (5, 10)], ids=["a pixel", "a step between tiles"])
def test_a_masked_fill_value_leaves_the_weight_gradient(fill, holder, first, last):
    arrays, weight = np.float32(normal(2, 2, 67, 18, 21)), np.empty((67, 67, 3, 3), np.float32)
    arrays[1 - holder, 1, :, first - 1 : last + 2, first - 1 : last + 2] = 0
    clean = nb.conv2d_backward_weight(*arrays, weight, padding=1)
    arrays[holder, 1, :, first : last + 1, first : last + 1] = fill
    assert np.abs(nb.conv2d_backward_weight(*arrays, weight, padding=1) - clean).max() < 1e-3 * clean.std()


def test_only_tiles_near_a_fill_value_leave_winograd_on_any_number_of_threads(monkeypatch):
    x, weight = np.float32(normal(7, 16, 30, 30)), np.float32(normal(16, 16, 3, 3))
    grad = x[::-1].copy()
    x[0], x[1], x[2] = np.maximum(x[0], 0), np.floor(128 + 40 * x[1]), 1e-20 * x[2]
    x[3, :, 10:], x[4], x[5] = 0, 0, x[5] * 2.0 ** -np.arange(30)
    redone, threads = [], nb.get_num_threads()
    monkeypatch.setattr(direct, "convolve", lambda *_: pytest.fail("left Winograd"))
    monkeypatch.setattr(direct_weight, "weight_gradient", lambda *_: pytest.fail("left Winograd"))
    nb.conv2d(x, weight, padding=1)
    nb.conv2d_backward(grad, x, weight, padding=1)
    monkeypatch.setattr(direct_tiles, "convolve", lambda tiling, tiles, *_: redone.append(tiles.tolist()))
    x[6, 0, 5, 4] = -9999
    try:
        for count in 1, 2, 5:
            nb.set_num_threads(count)
            nb.conv2d(x, weight, padding=1)
    finally:
        nb.set_num_threads(threads)
    assert redone == [[6 * 64 + 8, 6 * 64 + 9]] * 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("padding", [(0, 2), (1, 1), (2, 0)])
def test_tiles_around_scattered_fill_values_are_right_everywhere(dtype, padding):
    x, weight, bias = dtype(normal(2, 17, 21, 38)), dtype(normal(17, 17, 3, 3)), dtype(normal(17))
    x[0, :, :9, :9] = 0
    x[0, 16, 4, 4] = x[0, 0, 0, -1] = x[1, 5, -1, 0] = x[1, 9, -1, -1] = x[1, 2, 11, 20] = 1e9
    for name in "conv2d", "conv_transpose2d":
        got, want = (getattr(module, name)(x, weight, bias, padding=padding) for module in (nb, reference))
        assert_allclose(got, want, rtol=1e-4, atol=1e-3)


def test_values_near_the_largest_do_not_overflow_in_winograds_transforms():
    x, weight = np.float32(3e38 * np.sign(normal(1, 16, 16, 16))), np.float32(1e-3 * normal(16, 16, 3, 3))
    assert_close(nb.conv2d(x, weight, padding=1), reference.conv2d(x, weight, padding=1))


def test_a_deep_winograd_sum_of_positive_pixels_keeps_the_default_tolerance():
    x, weight = np.float32(np.abs(normal(1, 512, 16, 16))), np.float32(normal(32, 512, 3, 3))
    assert_close(nb.conv2d(x, weight, padding=1), reference.conv2d(x, weight, padding=1))


def test_a_huge_stride_and_dilation_need_no_huge_scratch(ops):
    x, weight, far = np.float32([[[[1, 2], [3, 4]]]]), np.float32(normal(1, 1, 3, 3)), 2**30
    y = ops.conv2d(x, weight, padding=far, dilation=far)
    assert_array_equal(y, x * weight[0, 0, 1, 1])
    dx, dweight, _ = ops.conv2d_backward(x[..., :1, :1], x, weight, None, far, far, far)
    assert_array_equal(dx[0, 0], [[weight[0, 0, 1, 1], 0], [0, 0]])
    assert_array_equal(dweight[0, 0], [[0, 0, 0], [0, 1, 0], [0, 0, 0]])


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(
    ("x", "weight"),
    [((2, 3, 19, 18), (9, 3, 3, 3)), ((2, 1, 19, 18), (2, 1, 2, 2)), ((1, 66, 3, 3), (67, 66, 1, 1))],
)
def test_the_gpu_joins_several_tiles_and_parts(x, weight):
    arguments = cast(layer(x, weight), np.float32)
    grad, on_device = gradient_for(arguments), {name: nb.to_device(a) for name, a in arguments.items()}
    assert_close(nb.conv2d(**on_device), reference.conv2d(**arguments))
    assert_close(nb.conv2d_backward(nb.to_device(grad), **on_device), nb.conv2d_backward(grad, **arguments))


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads the peak memory from /proc")
def test_scratch_does_not_grow_with_the_batch():
    """From 64 images to 512, the input grows by 28 MB, and its im2col matrix would by 250."""
    printed = run(
        """
        def peak_megabytes():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024

        x, y, dx = np.ones((3, 512, 16, 32, 32), np.float32)

        def all_paths(batch):
            for taps, stride, groups in (3, 1, 1), (3, 2, 1), (1, 1, 1), (3, 1, 16):
                weight = np.ones((16, 16 // groups, taps, taps), np.float32)
                arguments = x[:batch], weight, None, stride, taps // 2, 1, groups
                out = y.ravel()[: x[:batch].size // stride**2].reshape(batch, 16, 32 // stride, -1)
                nb.conv2d_backward(nb.conv2d(*arguments, out=out), *arguments, out=(dx[:batch], None, None))
            return peak_megabytes()

        few, many = all_paths(64), all_paths(512)
        control = x.copy()
        print(many - few, peak_megabytes() - many)
        """,
        NUMBAOPS_NUM_THREADS=1,
    )
    growth, control = map(float, printed.split())
    assert growth < 4
    assert control > 16  # the measurement does see an array of the batch's size
