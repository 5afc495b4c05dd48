"""The paths that only large or awkward arrays take on a GPU, at sizes that can be emulated."""

import numpy as np
import pytest

import numbaops as nb
from numbaops._algorithms import items
from numbaops._ops.normalization import cuda as norms
from numbaops._runtime.cuda import download, upload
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


@pytest.mark.parametrize("start", range(4))
def test_runs_need_no_alignment(start):
    x, out = nb.to_device(np.float32(normal(40))), nb.to_device(np.zeros(40, np.float32))
    nb.negative(x[start : start + 33], out=out[3:36])
    assert nb.to_numpy(out).tolist() == [0] * 3 + (-nb.to_numpy(x)[start : start + 33]).tolist() + [0] * 4


@pytest.mark.parametrize("length", [511, 513, 1025, 4097, 8193])
def test_rows_on_both_sides_of_what_shared_memory_holds(length):
    check(nb.log_softmax, (2, length))


@pytest.mark.parametrize("offset", [0.0, 100.0])
def test_a_long_group_is_shared_among_teams(monkeypatch, offset):
    monkeypatch.setattr(norms, "LEAST_PART", 16)
    check(nb.batch_norm, (3, 2, 5, 5 + bool(offset)), (2,), (2,), offset=offset)


def test_scans_have_several_levels():
    check(nb.cumsum, (4200, 2), axis=0)
    check(nb.cumsum, (4200, 17), axis=0)
    check(nb.logcumsumexp, (2, 1100, 2), axis=1)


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
