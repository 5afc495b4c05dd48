from pathlib import Path

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numbaops as nb
from numbaops import reference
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
        at_one, spoiled, at_zero = results
        slope = at_one - at_zero
        reached = np.abs(slope) > 1e-3 * np.abs(slope).max()
        assert 0 < reached.sum() < reached.size
        assert_close(spoiled[reached], slope[reached] * value)
        assert_close(spoiled[~reached], at_zero[~reached])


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
