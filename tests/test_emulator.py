"""The emulator runs correct kernels correctly, and catches each kind of planted fault."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from numba import TypingError

from numbaops._lang import inline
from numbaops._runtime.arrays import empty
from numbaops._runtime.cuda import collectives, cuda, download, launch, launch_flat, to_device
from numbaops._runtime.cuda.collectives import ALL_LANES, grid_range
from numbaops._runtime.device_array import DeviceArray
from tests.emulator import KernelError, install

pytestmark = pytest.mark.skipif(not install(), reason="planted faults are not run on a real GPU")

FLOAT64_REASONS = {"excused_promotion": "shows that a reason excuses a kernel"}
ORDER_REASONS = {"tickets": "any order of tickets will do"}


def device(values, dtype=np.float32):
    return DeviceArray.wrap(to_device(np.asarray(values, dtype)))


@pytest.fixture
def with_cubins(monkeypatch):
    monkeypatch.delenv("NUMBAOPS_SKIP_CUBINS", raising=False)


@cuda.jit
def reverse(x, y, barrier_below):
    tile = cuda.shared.array(64, x.dtype)
    t = cuda.threadIdx.x
    tile[t] = x[t]
    if t < barrier_below:
        cuda.syncthreads()
    y[t] = tile[63 - t]


def test_a_barrier_orders_shared_memory_and_its_faults_are_caught():
    x, y = device(range(64)), device(np.zeros(64))
    with pytest.raises(KernelError, match="order of threads"):
        launch(reverse, 1, 64, x, y, 0)
    with pytest.raises(KernelError, match="divergent barrier"):
        launch(reverse, 1, 64, x, y, 40)
    with pytest.raises(KernelError, match=r"out of bounds.*thread 50"):
        launch(reverse, 1, 64, x, y[:50], 64)
    launch(reverse, 1, 64, x, y, 64)
    assert download(y).tolist() == list(range(63, -1, -1))


@pytest.mark.parametrize(
    ("grid", "block"), [(1, 1025), (1, (32, 33)), (1, (1, 1, 65)), ((1, 65536), 32), (2**31, 32), (-1, 32)]
)
def test_an_illegal_launch_is_rejected(grid, block):
    with pytest.raises(KernelError, match="illegal launch"):
        launch(reverse, grid, block, device(range(64)), device(range(64)), 64)


def test_an_empty_grid_runs_nothing():
    y = device([7])
    launch(reverse, (3, 0), 64, y, y, 64)
    assert download(y) == 7


def test_a_write_to_a_read_only_array_is_caught():
    with pytest.raises(KernelError, match="read-only"):
        launch(reverse, 1, 64, device(range(64)), device(np.zeros(64)).broadcast_to(64), 64)


def test_out_of_bounds_is_caught_inside_a_shared_function():
    @inline
    def following(x, i):
        return x[i + 1]

    @cuda.jit
    def shift(x, y):
        for i in collectives.grid_range(y.size):
            y[i] = following(x, i)

    x = device(range(10))
    with pytest.raises(KernelError, match=r"out of bounds.*thread 9"):
        launch_flat(shift, 10, x, empty((10,), x, x.dtype))


def test_fresh_memory_is_nan_in_every_block():
    @cuda.jit
    def peek(y):
        shared = cuda.shared.array((2, 2), y.dtype)
        local = cuda.local.array(shape=3, dtype=np.float32)
        y[cuda.blockIdx.x, 0], y[cuda.blockIdx.x, 1] = shared[1, 1], local[2]
        shared[1, 1] = local[2] = 1

    y = device(np.zeros((2, 2)))
    launch(peek, 2, 1, y)
    assert np.isnan(download(y)).all()
    assert np.isnan(download(empty((3,), y, np.float64))).all()


def test_float64_promotion_needs_a_reason(with_cubins):
    @cuda.jit
    def promotion(x):
        x[0] *= 0.1

    @cuda.jit
    def excused_promotion(x):
        x[0] *= 0.1

    x = device([10])
    with pytest.raises(KernelError, match="computes in float64"):
        launch(promotion, 1, 1, x)
    launch(excused_promotion, 1, 1, x)
    assert download(x) == 1


def test_the_float64_product_inside_a_sine_excuses_no_other(with_cubins):
    @cuda.jit
    def sine(x):
        x[0] = math.sin(x[0])

    @cuda.jit
    def promoted_sine(x):
        x[0] = 0.1 * math.sin(x[0])

    x = device([0])
    launch(sine, 1, 1, x)
    with pytest.raises(KernelError, match="computes in float64"):
        launch(promoted_sine, 1, 1, x)


def test_spills_and_oversized_shared_memory_are_rejected(with_cubins):
    @cuda.jit(launch_bounds=(1024, 2))  # which leaves 32 registers to a thread
    def crowded(x):
        held = cuda.local.array(40, x.dtype)
        for k in range(40):
            held[k] = x[k]
        for i in range(x.size):
            for k in range(40):
                held[k] *= x[i]
        for k in range(40):
            x[k] = held[k]

    @cuda.jit
    def oversized(x):
        tile = cuda.shared.array(2**16, x.dtype)
        tile[x.size] = x[0]
        x[1] = tile[cuda.threadIdx.x]

    x = device(np.ones(40), np.float64)
    with pytest.raises(KernelError, match="spills"):
        launch(crowded, 1, 1, x)
    with pytest.raises(KernelError, match="no cubin"):
        launch(oversized, 1, 1, x)


def test_an_array_on_the_stack_is_rejected(with_cubins):
    @cuda.jit
    def stacked(x):
        held = cuda.local.array(256, x.dtype)
        for k in range(x.size):
            held[k] = x[k]
        x[0] = held[x.size // 2]

    with pytest.raises(KernelError, match="1024 bytes on the stack"):
        launch(stacked, 1, 1, device(range(4)))


def test_indices_cover_a_three_dimensional_grid():
    @cuda.jit
    def number(y):
        i, j, k = cuda.grid(3)
        width, height, _ = cuda.gridsize(3)
        y[cuda.blockIdx.z * cuda.blockDim.z + cuda.threadIdx.z, j, i] = (k * height + j) * width + i

    y = device(np.zeros((8, 9, 10)), np.int64)
    launch(number, (2, 3, 4), (5, 3, 2), y)
    assert download(y).ravel().tolist() == list(range(720))


def test_shuffles_and_votes_follow_cuda():
    @cuda.jit
    def exchange(y, mask):
        t = cuda.threadIdx.x
        y[0, t] = cuda.shfl_sync(ALL_LANES, t, 3)
        y[1, t] = cuda.shfl_up_sync(ALL_LANES, t, 2)
        y[2, t] = cuda.shfl_down_sync(ALL_LANES, t, 2)
        votes = cuda.ballot_sync(ALL_LANES, t % 32 >= 29)
        y[3, t], y[4, t], y[5, t] = votes, cuda.popc(votes), cuda.ffs(votes)
        y[6, t], y[7, t] = cuda.any_sync(ALL_LANES, t == 5), cuda.all_sync(ALL_LANES, t != 5)
        y[8, t], y[9, t] = cuda.syncthreads_count(np.int32(t < 40)), cuda.syncthreads_or(np.int32(t == 63))
        if cuda.laneid < 4:
            y[10, t] = cuda.shfl_xor_sync(mask, t, 1)
        cuda.syncwarp()

    y = device(np.zeros((11, 64)), np.int64)
    launch(exchange, 1, 64, y, 0xF)
    t = np.arange(64)
    lane = t % 32
    shuffled = t - lane + 3, t - 2 * (lane >= 2), t + 2 * (lane < 30)
    voted = -(2**29), 3, 30, t < 32, t >= 32, 40, 1
    np.testing.assert_array_equal(download(y), np.broadcast_arrays(*shuffled, *voted, (t ^ 1) * (lane < 4)))
    with pytest.raises(KernelError, match="divergent"):
        launch(exchange, 1, 64, y, ALL_LANES)


def test_integer_atomics_work_and_floating_ones_are_rejected():
    @cuda.jit
    def tally(y):
        t = cuda.grid(1)
        cuda.atomic.add(y, 0, t)
        cuda.atomic.min(y, 1, -t)
        cuda.atomic.max(y, 2, t)
        cuda.atomic.or_(y, 3, 1 << t)
        cuda.atomic.cas(y, 4, 0, 7)
        cuda.atomic.exch(y, 5, 9)

    @cuda.jit
    def tickets(counter, y):
        y[cuda.grid(1)] = cuda.atomic.add(counter, 0, 1)

    y = device(np.zeros(6), np.int64)
    launch(tally, 2, 3, y)
    assert download(y).tolist() == [15, -5, 5, 63, 7, 9]
    launch(tickets, 2, 3, device([0], np.int64), y)
    assert sorted(download(y)) == list(range(6))
    with pytest.raises(TypingError, match="floating-point atomics"):
        launch(tally, 2, 3, device(np.zeros(6)))


class Affine(NamedTuple):
    scale: float
    offset: int


def test_python_floats_take_the_dtype_of_the_arrays(with_cubins):
    @cuda.jit
    def scale(arrays, affine, exact, bias, differences):
        x, y = arrays
        for i in grid_range(x.size):
            y[i] = x[i] * affine.scale
            if bias is not None:
                y[i] += bias[i]
            differences[i] = affine.scale - exact + affine.offset

    x, y, differences = device([3]), device([0]), device([0], np.float64)
    launch_flat(scale, 1, (x, y), Affine(0.1, 0), np.float64(0.1), None, differences)
    assert download(y) == np.float32(3) * np.float32(0.1)
    assert download(differences) == float(np.float32(0.1)) - 0.1
