"""The paths that only large or awkward arrays take on a GPU, at sizes that can be emulated."""

import numpy as np
import pytest

import numbaops as nb
from numbaops._algorithms import items
from numbaops._algorithms.scan import cuda_sums
from numbaops._ops.normalization import cuda as norms
from numbaops._ops.sampling import cuda as sampling
from numbaops._runtime.cuda import download, launching, upload
from numbaops.testing import assert_close

from ..cases import normal
from ..devices import through_device

pytestmark = pytest.mark.usefixtures("gpu")


def check(op, *shapes, offset=0.0, **options):
    arrays = [shape and np.float32(normal(*shape, seed=k) + offset) for k, shape in enumerate(shapes)]
    y = op(*arrays, **options)
    grad = np.float32(normal(*y.shape, seed=9))
    assert_close(through_device(op)(*arrays, **options), y, 1e-4)
    assert_close(
        through_device(op.backward)(grad, *arrays, **options), op.backward(grad, *arrays, **options), 2e-4
    )


@pytest.mark.parametrize("other", [(13,), (19, 1), (3, 1, 13), (3, 1, 1), (1,), (2, 1, 19, 1)])
def test_broadcast_gradients_are_summed_across_runs_and_bands(other):
    check(nb.multiply, (3, 19, 13), other)


@pytest.mark.parametrize("other", [(1,), (5, 1), (3, 1, 1), (144,), (3, 1, 144)])
def test_rows_that_are_summed_are_folded(other):
    check(nb.multiply, (3, 5, 144), other)


@pytest.mark.parametrize("start", range(4))
def test_runs_need_no_alignment(start):
    x, out = nb.to_device(np.float32(normal(40))), nb.to_device(np.zeros(40, np.float32))
    nb.negative(x[start : start + 33], out=out[3:36])
    assert nb.to_numpy(out).tolist() == [0] * 3 + (-nb.to_numpy(x)[start : start + 33]).tolist() + [0] * 4


@pytest.mark.parametrize("length", [511, 513, 1025, 4097, 8193])
def test_rows_on_both_sides_of_what_shared_memory_holds(length):
    check(nb.log_softmax, (2, length))


@pytest.mark.parametrize("offset", [0.0, 100.0, 1e30])
def test_a_long_group_is_shared_among_blocks(monkeypatch, offset):
    monkeypatch.setattr(norms, "LEAST_PART", 16)
    check(nb.batch_norm, (3, 2, 5, 5 + bool(offset)), (2,), (2,), offset=offset)
    check(nb.layer_norm, (3, 70), (70,), (70,), offset=offset)


def test_scans_have_several_levels():
    check(nb.logcumsumexp, (2, 1100, 2), axis=1)


@pytest.mark.parametrize("shape", [(2, 1411, 1), (1, 1411, 2), (2, 705, 17)])
def test_running_sums_pass_their_totals_on(monkeypatch, shape):
    monkeypatch.setattr(cuda_sums, "WARP_CHUNK", 128)
    check(nb.cumsum, shape, axis=1)


@pytest.mark.parametrize("op", [nb.sum, nb.var, nb.max, nb.logsumexp])
def test_a_thread_reduces_a_run_of_columns(monkeypatch, op):
    monkeypatch.setattr(launching, "MULTIPROCESSORS", 1)
    check(op, (2, 70, 12), axis=1)


def test_few_long_columns_are_shared_by_warps():
    check(nb.log_softmax, (130, 17), axis=0)


def test_the_gradients_of_overlaps_span_tiles():
    corners = [np.float32(normal(count, 2, seed=count)) for count in (130, 257)]
    a, b, grad = *[np.hstack([x, x + 1]) for x in corners], np.float32(normal(130, 257))
    assert_close(through_device(nb.box_iou_backward)(grad, a, b), nb.box_iou_backward(grad, a, b), 1e-4)


@pytest.mark.parametrize(("op", "width"), [(nb.max_pool2d, 2051), (nb.avg_pool2d, 4099)])
def test_pooling_rows_that_shared_memory_does_not_hold(op, width):
    check(op, (1, 1, 2, width), kernel_size=2)


def test_a_convolution_of_few_pixels_takes_tiny_tiles(monkeypatch):
    monkeypatch.setattr(launching, "MULTIPROCESSORS", 132)
    check(nb.conv2d, (2, 9, 5, 5), (18, 9, 3, 3), stride=2)


@pytest.mark.parametrize(
    "filters",
    [{}, {"top_k": 7}, {"top_p": 0.6}, {"top_k": 40, "top_p": 0.8, "min_p": 0.1}, {"temperature": 0.0}],
)
def test_long_rows_are_sorted_to_be_sampled(monkeypatch, filters):
    monkeypatch.setattr(sampling, "LONG_ROW", 8)
    logits, sample = np.float32(np.round(normal(3, 300) * 2)), through_device(nb.categorical_sample)
    logits[0, ::2], logits[1, 5:7] = -np.inf, np.inf
    for seed in range(3):
        assert (
            sample(logits, seed, **filters).tolist()
            == nb.categorical_sample(logits, seed, **filters).tolist()
        )
    for place, value, message in (4, np.nan, "a NaN"), (slice(None), -np.inf, "no class above -inf"):
        logits[2, place] = value
        with pytest.raises(ValueError, match=f"{message} in row 2"):
            sample(logits, 0, **filters)


@pytest.mark.parametrize("shape", [(70, 9), (7, 300)])
def test_a_team_sums_the_weights_gradient_over_several_rows(shape):
    check(nb.layer_norm, shape, shape[1:], shape[1:])


@pytest.mark.parametrize("size", [0, 256, 700])
def test_compaction_spans_blocks(size):
    flags = normal(size) > 0
    assert download(items.flagged(upload(flags, None))).tolist() == np.flatnonzero(flags).tolist()


def test_few_queries_share_their_keys_among_blocks():
    lengths = {"key_lengths": np.array([300, 20]), "is_causal": True}
    check(nb.scaled_dot_product_attention, (2, 1, 2, 5), (2, 1, 300, 5), (2, 1, 300, 4), **lengths)
