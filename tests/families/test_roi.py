import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference
from numbaops.testing import assert_close

from ..cases import normal
from ..cases.roi import regions
from ..scenes import vision

MAXIMA = [
    ("roi_pool", {}),
    *((name, {"mode": "max"}) for name in ("roi_align", "ps_roi_pool", "ps_roi_align")),
]
MEANS = [(name, {}) for name in ("roi_align", "ps_roi_pool", "ps_roi_align")]


def both_ways(ops, name, x, rois, *args, **options):
    x, rois = np.float32(x), np.float32(rois)
    y = getattr(ops, name)(x, rois, *args, **options)
    return y, getattr(ops, f"{name}_backward")(np.ones_like(y), x, rois, *args, **options)


def assert_torchvision_agrees(torch, name, x, rois, options, **ours):
    leaf = torch.tensor(x, requires_grad=True)
    expected = getattr(vision(), name)(leaf, torch.tensor(rois), **options)
    grad = normal(*expected.shape).astype(x.dtype)
    expected.backward(torch.tensor(grad))
    y, pullback = nb.vjp(getattr(nb, name), x, rois, **options, **ours)
    assert_close((y, pullback(grad)), (expected.detach().numpy(), leaf.grad.numpy()))


@pytest.mark.parametrize("sampling_ratio", [-1, 1, 3])
def test_aligned_means_are_torchvisions(torch, sampling_ratio):
    x, rois = normal(2, 18, 20, 23), regions(30, 2, 30)
    options = {"output_size": 3, "spatial_scale": 0.8, "sampling_ratio": sampling_ratio}
    assert_torchvision_agrees(torch, "ps_roi_align", x, rois, options, aligned=True)
    odd = np.vstack([rois, rois[:, [0, 3, 4, 1, 2]], rois[:, [0, 1, 2, 1, 2]]])  # inverted and empty ones too
    for aligned in False, True:
        assert_torchvision_agrees(
            torch, "roi_align", x, odd, {**options, "output_size": (2, 5), "aligned": aligned}
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_roi_pool_rounds_its_bins_as_torchvision_does(torch, dtype):
    """In float32 ``7 * (57 / 7)`` exceeds 57, and in float64 ``7 * (29 / 7)`` exceeds 29."""
    x = np.arange(130, dtype=dtype).reshape(1, 1, 1, -1)
    rois = np.array([[0, 0.5, 0, end, 0] for end in range(125)], dtype)
    assert_torchvision_agrees(torch, "roi_pool", x, rois, {"output_size": (1, 7)})
    assert_array_equal(nb.roi_pool(x, rois, (1, 7)), reference.roi_pool(x, rois, (1, 7)))


def test_ps_roi_pool_is_torchvisions_on_whole_pixels(torch):
    rois = np.array([[0, 1, 2, 9, 7], [1, 0, 3, 5, 11], [1, 4, 4, 5, 10.0]])
    assert_torchvision_agrees(torch, "ps_roi_pool", normal(2, 12, 14, 13), rois, {"output_size": 2})


@pytest.mark.parametrize(("name", "options"), MAXIMA + MEANS)
def test_a_roi_outside_the_map_gives_zeros(ops, name, options):
    rois = [[0, 20, 20, 30, 30], [0, -30, 0, -20, 3], [0, 1e30, 1e30, 3e38, 3e38]]
    for array in both_ways(ops, name, np.full((1, 4, 5, 5), np.nan), rois, 2, **options):
        assert_array_equal(array, 0)


@pytest.mark.parametrize(("name", "options"), MAXIMA + MEANS)
@pytest.mark.parametrize("reach", [1e9, 1e18, 3e38])
def test_a_huge_roi_visits_only_the_map(ops, name, options, reach):
    y, dx = both_ways(ops, name, np.ones((1, 1, 5, 6)), [[0, 0, 0, reach, reach]], 1, **options)
    is_sampled_mean = "align" in name and not options  # a sample per pixel, of which 5 × 6 are on the map
    expected = 30 / reach**2 if is_sampled_mean else 1
    assert_allclose([y.item(), dx.sum()], expected, rtol=1e-5, atol=1e-44)


@pytest.mark.parametrize(("name", "options"), MAXIMA)
@pytest.mark.parametrize("value", [3.0, -np.inf])
def test_the_first_of_equal_maxima_takes_the_gradient(ops, name, options, value):
    aligned = {"aligned": True} if "align" in name else {}
    y, dx = both_ways(ops, name, np.full((1, 1, 5, 5), value), [[0, 1, 2, 4, 4]], 1, **options, **aligned)
    assert y.item() == value
    assert dx[0, 0, 2, 1] == dx.sum() == 1


@pytest.mark.parametrize(("name", "options"), MAXIMA + MEANS)
def test_nan_comes_out_of_its_own_bin_only(ops, name, options):
    x = np.ones((1, 1, 8, 8))
    x[0, 0, 1, 1] = np.nan
    y, _ = both_ways(ops, name, x, [[0, 0, 0, 3, 3], [0, 4, 4, 7, 7]], 1, **options)
    assert_allclose(y.ravel(), [np.nan, 1], rtol=1e-6)


def test_winners_from_a_larger_map_write_nothing_out_of_bounds():
    x, rois = np.arange(400.0).reshape(1, 1, 20, 20), np.array([[0, 0, 0, 19, 19.0]])
    for name, options in MAXIMA:
        y, saved = getattr(nb, f"{name}_forward")(x, rois, 1, **options)
        memory = np.zeros(400)
        out = memory[:4].reshape(1, 1, 2, 2)
        getattr(nb, f"{name}_backward")(y, x[..., :2, :2], rois, 1, **options, saved=saved, out=out)
        assert_array_equal(memory[4:], 0)
