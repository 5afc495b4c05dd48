"""Warp and block reductions, and the loops that share out work."""

import numpy as np
import pytest

from numbaops._runtime.arrays import empty
from numbaops._runtime.cuda import collectives as together
from numbaops._runtime.cuda import cuda, download, launch_blocks, launch_flat, launch_warps, to_device
from numbaops._runtime.device_array import DeviceArray
from tests.emulator import install

install()


@cuda.jit
def reduce_rows(x, y):
    t = cuda.threadIdx.x
    for row in together.block_range(len(x)):
        value = x[row, t]
        y[0, row, t] = together.warp_sum(value)
        y[1, row, t] = together.warp_max(value)
        y[2, row, t] = together.warp_min(value)
        y[3, row, t] = together.block_sum(value)
        y[4, row, t] = together.block_max(value)
        y[5, row, t] = together.block_min(value)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_every_thread_gets_the_reduction_and_nan_propagates(dtype):
    host = (np.random.default_rng(0).integers(-999, 999, (5, 256)) * 2**33).astype(dtype)
    if host.dtype.kind == "f":
        host[1, 77] = np.nan
    x = DeviceArray.wrap(to_device(host))
    y = empty((6, 5, 256), x, dtype)
    launch_blocks(reduce_rows, 5, x, y)
    expected = [
        reduce(host.reshape(5, -1, width), axis=2).repeat(width, axis=1)
        for width in (32, 256)
        for reduce in (np.sum, np.max, np.min)
    ]
    np.testing.assert_array_equal(download(y), expected)


@cuda.jit(device=True)
def centered(value):
    return value - together.block_sum(value) // 256


@cuda.jit
def sum_of_squares(x, y):
    deviation = centered(x[cuda.threadIdx.x])
    y[cuda.threadIdx.x] = together.block_sum(deviation * deviation)


def test_a_kernel_may_reach_a_reducer_both_directly_and_through_a_device_function():
    host = np.arange(256) * 2
    x = DeviceArray.wrap(to_device(host))
    y = empty((256,), x, np.int64)
    launch_blocks(sum_of_squares, 1, x, y)
    assert (download(y) == host.var() * 256).all()


@cuda.jit
def by_threads(visits):
    for row in together.grid_range(len(visits)):
        for j in range(visits.shape[1]):
            visits[row, j] += 1


@cuda.jit
def by_warps(visits):
    for row in together.warp_range(len(visits)):
        for j in together.lane_range(visits.shape[1]):
            visits[row, j] += j % 32 == together.lane_id()


@cuda.jit
def by_blocks(visits):
    for row in together.block_range(len(visits)):
        for j in together.thread_range(visits.shape[1]):
            visits[row, j] += 1


@pytest.mark.parametrize(
    ("launch", "kernel"), [(launch_flat, by_threads), (launch_warps, by_warps), (launch_blocks, by_blocks)]
)
def test_the_ranges_visit_each_item_once(launch, kernel):
    visits = DeviceArray.wrap(to_device(np.zeros((801, 300), np.int64)))
    launch(kernel, len(visits), visits)
    assert (download(visits) == 1).all()
