"""The functions that the emulator replaces, run through numba-cuda's host code onto a mock driver."""

import gc
import sys
from typing import Any, NamedTuple

import ml_dtypes
import numba
import numpy as np
import pytest

import numbaops as nb
from numbaops._algorithms.gemm.cuda import multiply
from numbaops._compiler.errors import Rejected
from numbaops._runtime.arrays import empty
from numbaops._runtime.cuda import download, export, runtime, upload
from numbaops._runtime.cuda.runtime import cuda, launch_flat
from numbaops._runtime.device_array import DeviceArray
from tests.emulator import cupy, driver, install
from tests.emulator.libcuda import LibCuda

pytestmark = pytest.mark.skipif(not install(), reason="the other tests use the real driver")


@pytest.fixture
def libcuda(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    yield LibCuda(monkeypatch)
    cuda.dispatcher.CUDADispatcher.configure.cache_clear()  # it holds streams
    gc.collect()  # while the mock can still free what the test made


@cuda.jit
def takes(first, second):
    pass


class Pair(NamedTuple):
    left: Any
    right: Any


def vector(stream=0):
    return DeviceArray.wrap(cuda.device_array(6, np.float32, stream=stream))


@pytest.mark.parametrize("shape", [(), (1,), (0, 3), (2, 3)])
@pytest.mark.parametrize("dtype", [np.bool_, np.float16, ml_dtypes.bfloat16, np.float32, ">i8"])
def test_an_array_comes_back_as_it_went(libcuda, shape, dtype):
    host = np.arange(1, 1 + np.prod(shape, dtype=int)).astype(dtype).reshape(shape)
    host.flags.writeable = False
    on_device = export(runtime.upload(host, None))
    assert cuda.is_cuda_array(on_device) and on_device.shape == shape
    np.testing.assert_array_equal(nb.to_numpy(on_device), host)


def test_too_large_an_array_is_a_memory_error(libcuda):
    with pytest.raises(MemoryError, match="on the GPU"):
        runtime.allocate(2**40, np.float32, None)


def test_scalars_and_tuples_reach_the_kernels_parameters(libcuda):
    scalars = Pair((None, (), True, np.False_), Pair(np.uint64(2**64 - 1), (-3, np.uint16(7), 1.0)))
    launch_flat(takes, 1, scalars, (None, np.float64(2), vector()))
    assert libcuda.launches[0].words[:9] == [0, 1, 0, -1, -3, 7, 0x3F800000, 0, 0x40 << 56]


VIEWS = {
    "0-d": lambda x: x[2],
    "empty": lambda x: x[:0],
    "reversed": lambda x: x[::-2],
    "broadcast": lambda x: x.broadcast_to((2, 6)),
    "new axis": lambda x: x[:, None],
    "transposed": lambda x: x.reshape(2, 3).T,
    "transposed with a new axis": lambda x: x.reshape(2, 3).T[None],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_arrives_whole_and_with_the_type_that_the_emulator_proves(libcuda, view):
    x, kernel = view(vector()), cuda.jit(takes.py_func)
    launch_flat(kernel, 1, x, 0)
    host = driver.on_host(x)
    assert kernel.signatures == [(numba.typeof(host), numba.int64)]
    _, _, size, itemsize, address, *geometry, _ = libcuda.launches[0].words
    assert (size, itemsize, address, *geometry[: x.ndim]) == (x.size, 4, x.address, *x.shape)
    assert all(got == want for got, want, n in zip(geometry[x.ndim :], x.strides, x.shape) if n > 1)


@pytest.mark.parametrize(("own", "other"), [(7, None), (None, 7), (7, 8), (2, 1)])
def test_a_launch_is_ordered_both_ways_against_another_stream(libcuda, own, other):
    x, y = vector(), vector()
    x.stream, y.stream = own, other
    launch_flat(takes, 1, x, y)
    own, other = own or 0, other or 0
    assert libcuda.queued == [("wait", own, other), ("launch", own), ("wait", other, own)]


def test_one_stream_needs_no_events_and_only_a_download_waits(libcuda):
    stream = cuda.stream()
    x = vector(stream)
    y = upload(np.ones(6, np.float32), x)
    launch_flat(takes, 1, y, x)
    nb.to_numpy(export(y))
    assert libcuda.queued == [(work, int(stream)) for work in ("copy", "launch", "copy", "synchronize")]


def test_a_result_keeps_its_stream_alive(libcuda):
    result = export(empty((3,), vector(cuda.stream()), np.float32))
    handle = result.__cuda_array_interface__["stream"]
    gc.collect()
    cuda.current_context().deallocations.clear()
    assert handle and ("destroy", handle) not in libcuda.queued


def test_work_goes_to_the_gpu_that_holds_the_array(libcuda):
    here = vector()
    with cuda.gpus[1]:
        there = vector()
    launch_flat(takes, 1, empty((6,), there, np.float32), there)
    launch_flat(takes, 1, there[:0], there)
    assert [launch.device for launch in libcuda.launches] == [1, 1]
    assert cuda.get_current_device().id == 0
    with pytest.raises(Rejected, match="GPUs 0 and 1"):
        launch_flat(takes, 1, here, there)


@pytest.fixture
def with_cupy(libcuda, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cupy)


@pytest.mark.usefixtures("with_cupy")
def test_cupys_arrays_stay_cupys_and_use_its_current_stream(libcuda):
    host = np.arange(6.0)
    x = runtime.upload(host, None)
    contexts = list(libcuda.contexts)
    launch_flat(takes, 1, x, None)
    assert libcuda.queued == [("copy", cupy.STREAM), ("launch", cupy.STREAM)]
    view = export(x[4::-2])
    assert isinstance(view, cupy.ndarray) and view.tolist() == [4, 2, 0]
    assert libcuda.contexts == contexts


@pytest.mark.usefixtures("with_cupy")
@pytest.mark.parametrize("beta", [0.0, 0.5])
@pytest.mark.parametrize("step", [1, 2])
def test_the_product_through_cupy_scales_and_accumulates(libcuda, beta, step):
    rng = np.random.default_rng(0)
    a, b, c, bias = (rng.normal(size=shape) for shape in [(2, 3), (4, 3), (2, 4 * step), 4])
    expected = 2 * a @ b.T + bias + beta * c[:, ::step]
    a, b, c, bias = (runtime.upload(x, None) for x in (a, b, c if beta else c * np.nan, bias))
    multiply(a, b.T, c[:, ::step], 2.0, beta, bias)
    assert not libcuda.launches
    np.testing.assert_allclose(download(c)[:, ::step], expected, 1e-12)
