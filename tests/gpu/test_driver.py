"""What reaches the driver: arguments, streams, devices and memory."""

import gc
import sys
import weakref
from types import SimpleNamespace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import pytest
from cuda.bindings.driver import CUstream
from numpy.testing import assert_array_equal

import numbaops as nb
from numbaops._compiler.errors import Rejected
from numbaops._runtime.arrays import empty
from numbaops._runtime.cuda import (
    allocate,
    blas,
    cuda,
    driver,
    export,
    launch_flat,
    pool,
    tensor_cores,
    upload,
)
from numbaops._runtime.cuda.numba_arrays import Stream
from numbaops._runtime.device_array import DeviceArray
from numbaops.testing import assert_close

from ..cases import normal
from ..emulator import ForeignArray, cublas, cupy, to_device_strided


@cuda.jit
def takes(first, second):
    pass


class Pair(NamedTuple):
    left: Any
    right: Any


def vector(stream=None):
    x = allocate(6, np.float32, None)
    x.stream = stream
    return x


def on_stream(host, stream):
    return ForeignArray(upload(host, None), stream=stream)


@pytest.mark.parametrize("shape", [(), (1,), (0, 3), (2, 3)])
@pytest.mark.parametrize("dtype", [np.bool_, np.float16, ml_dtypes.bfloat16, np.float32, ">i8"])
def test_an_array_comes_back_as_it_went(gpu, shape, dtype):
    host = np.arange(1, 1 + np.prod(shape, dtype=int)).astype(dtype).reshape(shape)
    host.flags.writeable = False
    on_device = nb.to_device(host)
    assert cuda.is_cuda_array(on_device) and on_device.shape == shape
    assert_array_equal(nb.to_numpy(on_device), host)


def test_too_large_an_array_is_a_memory_error(gpu):
    with pytest.raises(MemoryError, match="on the GPU"):
        allocate(2**40, np.float32, None)


def test_scalars_and_tuples_reach_the_kernels_parameters(libcuda, monkeypatch):
    monkeypatch.delenv("NUMBAOPS_SKIP_CUBINS", raising=False)
    scalars = Pair((None, (), True, np.False_), Pair(2**64 - 1, (-3, np.uint16(7), 1.0)))
    launch_flat(takes, 1, scalars, (None, np.float64(2), vector()))
    assert libcuda.launches[0].words[:9] == [0, 1, 0, -1, -3, 7, 0x3F800000, 0, 0x40 << 56]


VIEWS = {
    "0-d": lambda x: x[2],
    "empty": lambda x: x[:0],
    "reversed": lambda x: x[::-2],
    "broadcast": lambda x: x.broadcast_to((2, 6)),
    "transposed with a new axis": lambda x: x.reshape(2, 3).T[None],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_arrives_whole(libcuda, view):
    launch_flat(takes, 1, x := view(vector()), 0)
    assert libcuda.launches[0].words == [0, 0, x.size, 4, x.address, *x.shape, *x.strides, 0]


# Streams


@pytest.mark.parametrize(("own", "other"), [(7, None), (None, 7), (7, 8), (2, 1)])
def test_a_call_is_ordered_both_ways_against_another_stream(libcuda, own, other):
    x, y = on_stream(np.ones(3), own), on_stream(np.ones(3), other)
    own, other = own or 1, other or 1
    for call in (lambda: launch_flat(takes, 1, *map(DeviceArray.wrap, (x, y)))), *[lambda: nb.add(x, y)] * 2:
        libcuda.reset()
        call()
        assert list(libcuda.queued) == [("wait", own, other), ("launch", own), ("wait", other, own)]


@pytest.mark.parametrize("stream", [None, 1, 2, 7])
def test_one_stream_needs_no_events_and_every_download_waits(libcuda, stream):
    y = upload(np.ones(6, np.float32), vector(stream))
    nb.to_numpy(nb.relu(export(y)))
    assert list(libcuda.queued) == [
        (work, stream or 1) for work in ("upload", "launch", "download", "synchronize")
    ]


def test_a_large_upload_waits_in_place_of_a_copy(libcuda):
    nb.to_device(np.zeros(1 << 18))
    assert list(libcuda.queued) == [("upload", 1), ("synchronize", 1)]


@pytest.mark.parametrize("stream", [None, 7])
def test_a_result_names_the_stream_that_its_work_is_on(libcuda, stream):
    y = nb.relu(on_stream(np.ones(3), stream))
    for view in y, y[1:], DeviceArray.wrap(y):
        assert view.__cuda_array_interface__["stream"] == (stream or 1)


def test_a_result_keeps_numbas_stream_alive_and_nothing_else_does(libcuda):
    x = on_stream(np.ones(3), 70)
    x.stream = Stream(CUstream(70))
    y, alive = nb.relu(nb.relu(x)), weakref.ref(x.stream)
    del x
    nb.release_memory()
    assert alive() is not None and y.stream is alive()
    del y
    nb.release_memory()
    assert alive() is None


def test_nothing_goes_into_a_users_graph(libcuda):
    x = on_stream(np.ones(3), 71)
    libcuda.cuStreamBeginCapture(71, None)
    for call in (lambda: nb.multiply(x, 2.0)), (lambda: nb.relu(x)), lambda: nb.jit(nb.relu)(x):
        with pytest.raises(RuntimeError, match="being captured"):
            call()
    assert not libcuda._graphs[libcuda.cuStreamEndCapture(71)[1]]


# Several GPUs


@pytest.fixture
def three_gpus(libcuda, monkeypatch):
    monkeypatch.setattr(type(libcuda), "gpus", 3)
    driver.gpu_count.cache_clear()
    yield
    monkeypatch.undo()
    driver.gpu_count.cache_clear()


@pytest.mark.usefixtures("three_gpus")
def test_work_goes_to_the_gpu_that_holds_the_array_and_leaves_the_context_as_it_was(libcuda):
    here = nb.to_device(np.ones(3))
    with driver.gpu_numbered(1):
        there = nb.to_device(np.ones(3))
    with driver.gpu_numbered(2):
        contexts = list(libcuda.contexts)
        results = nb.relu(there), nb.relu(here), nb.jit(nb.relu)(there)
        launch_flat(takes, 1, DeviceArray.wrap(there)[:0], DeviceArray.wrap(there))
        assert libcuda.contexts == contexts
    assert [launch.gpu for launch in libcuda.launches] == [1, 0, 1, 1] and not libcuda.contexts
    assert [y.__dlpack_device__() for y in results] == [(2, 1), (2, 0), (2, 1)]
    nb.add(here, here)
    with pytest.raises(ValueError, match=r"add: .* GPUs 0 and 1"):
        nb.add(here, there)
    with pytest.raises(ValueError, match="GPUs 0 and 1"):
        nb.jit(nb.add)(here, there)
    with pytest.raises(Rejected, match="GPUs 0 and 1"):
        launch_flat(takes, 1, *map(DeviceArray.wrap, (here, there)))


# Memory


def test_a_block_is_reused_only_when_its_last_view_is_gone_and_on_its_own_stream(libcuda):
    nb.release_memory()
    x = nb.to_device(np.ones(1000))
    address, view = DeviceArray.wrap(x).address, x[10:]
    del x
    assert allocate(1000, np.float64, None).address != address
    del view
    assert allocate(1000, np.float64, vector(7)).address != address
    assert allocate(1020, np.float64, None).address == address


def test_idle_blocks_go_back_on_request_and_when_they_are_too_many(libcuda, monkeypatch):
    nb.release_memory()
    for release in nb.release_memory, lambda: allocate(1 << 20, np.uint8, None):
        kept, _ = nb.to_device(np.arange(3)), allocate(1 << 16, np.uint8, None).address
        libcuda.reset()
        monkeypatch.setattr(pool, "IDLE_SHARE", 0)
        release()
        monkeypatch.undo()
        assert libcuda.calls["free"] >= 1 and nb.to_numpy(kept).tolist() == [0, 1, 2]


def test_a_recording_keeps_no_array_alive(libcuda):
    x = on_stream(np.ones(11), None)
    alive = weakref.ref(x)
    nb.relu(x), nb.softmax(x)
    del x
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("stream", [0, 9])
def test_cupys_arrays_stay_cupys_and_use_its_allocator_and_stream(libcuda, monkeypatch, stream):
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(cupy.stream, "ptr", stream)
    x = nb.to_device(np.arange(6.0))
    results = nb.negative(x), nb.subtract(0.0, x), nb.jit(nb.negative)(x)
    assert all(isinstance(y, cupy.ndarray) and y.tolist() == [0, -1, -2, -3, -4, -5] for y in results)
    assert export(DeviceArray.wrap(x)[4::-2]).tolist() == [4, 2, 0]
    nb.to_numpy(x)
    assert {queued[1] for queued in libcuda.queued} == {stream or 1} and libcuda.queued[-1][
        0
    ] == "synchronize"
    assert not libcuda.calls["allocation"]


# DLPack


class OnlyDlpack:
    def __init__(self, array, is_old=False):
        self.__dlpack_device__ = array.__dlpack_device__
        self.__dlpack__ = (lambda stream: array.__dlpack__(stream=stream)) if is_old else array.__dlpack__


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.bool_])
def test_dlpack_takes_an_array_out_and_in_and_keeps_it_alive(libcuda, dtype, is_old):
    host = normal(3, 4).astype(dtype)
    x = export(upload(host, None).T[::-1])
    alive, view = weakref.ref(x), DeviceArray.wrap(OnlyDlpack(x, is_old))
    del x
    assert alive() is not None and view.dtype == dtype
    assert_array_equal(nb.to_numpy(view), host.T[::-1])
    del view
    assert alive() is None


def test_every_entry_takes_dlpack(libcuda):
    x, out = OnlyDlpack(nb.to_device(normal(3))), nb.to_device(np.zeros(3))
    nb.tanh(x, out=OnlyDlpack(out))
    for y in nb.tanh(x), nb.jit(nb.tanh)(x), out:
        assert_close(y, np.tanh(normal(3)))
    assert_close(nb.grad(lambda x: nb.sum(x * x))(x), 2 * normal(3))
    assert_array_equal(nb.relu(OnlyDlpack(np.array([-1.0, 2.0]))), [0, 2])


def test_a_consumers_stream_waits_for_the_result(libcuda):
    y = nb.relu(on_stream(np.ones(3), 7))
    libcuda.reset()
    y.__dlpack__(stream=8), y.__dlpack__(), y.__dlpack__(stream=7), y.__dlpack__(stream=-1)
    assert list(libcuda.queued) == [("wait", 8, 7), ("wait", 1, 7)]
    with pytest.raises(BufferError):
        y.__dlpack__(dl_device=(1, 0))


# cuBLAS

LAYOUTS = {
    "rows": lambda x: x,
    "columns": np.asfortranarray,
    "padded": lambda x: np.pad(x, [(0, 0), (0, 2), (1, 2)])[:, :-2, 1:-2],
    "spaced": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "turned": lambda x: x.swapaxes(1, 2).copy().swapaxes(1, 2),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(("m", "k", "n"), [(3, 4, 5), (1, 4, 5), (3, 1, 1)])
def test_a_product_of_any_layout_goes_to_cublas(libcuda, layout, m, k, n):
    a, b, c = normal(2, m, k), normal(2, k, n, seed=1), normal(2, m, n, seed=2)
    on_device = [to_device_strided(layout(x)) for x in (a, b, c)]
    nb.gemm(*on_device, 2.0, 0.5)
    assert_close(on_device[2], 2 * a @ b + 0.5 * c)
    assert libcuda.calls["product"] == 1


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_tiled_kernel_serves_without_cublas(libcuda, monkeypatch, dtype):
    monkeypatch.setattr(blas, "_handle", lambda gpu: None)
    arguments = [normal(*shape).astype(dtype) for shape in [(67, 19), (70, 19), (70,)]]
    assert_close(nb.linear(*map(nb.to_device, arguments)), nb.linear(*arguments))
    assert not libcuda.calls["product"]


@pytest.mark.parametrize(("is_allowed", "compute", "side"), [(False, 68, 13), (True, 77, 14)])
def test_float32_is_rounded_to_tf32_only_if_that_is_allowed(libcuda, monkeypatch, is_allowed, compute, side):
    monkeypatch.setattr(tensor_cores, "_ALLOWS_TF32", is_allowed)
    nb.matmul(*[nb.to_device(np.ones((side, side), np.float32))] * 2)
    assert cublas.compute_types == [compute]
    assert tensor_cores.format_for(empty((1,), vector())) == ("float32" if is_allowed else None)


# The bridges


def test_pytorch_allocates_the_results_of_its_tensors(libcuda, torch, monkeypatch):
    from numbaops._interop.torch_memory import as_tensor

    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: SimpleNamespace(cuda_stream=5))
    tensor = torch.arange(-2.0, 4.0).reshape(2, 3)  # the mock's memory is the host's
    x = DeviceArray.at(tensor.data_ptr(), (2, 3), None, np.float32, tensor, 5)
    for _ in range(2):
        y = as_tensor(nb.softmax(nb.multiply(x, 2.0)), tensor)
        torch.testing.assert_close(y, (2 * tensor).softmax(-1))
    assert y._base is None and not libcuda.calls["allocation"]
    assert {queued[1] for queued in libcuda.queued} == {5}
    w = nb.to_device(np.zeros((2, 3), np.float32))
    nb.jit(lambda grad, w: nb.sgd_step(w, grad, lr=1.0))(x, w)
    assert_close(w, -tensor.numpy())


def test_pytorch_does_not_capture_the_operator(torch):
    from numbaops._interop import torch_operator  # noqa: F401

    assert torch.Tag.cudagraph_unsafe in torch.ops.numbaops.call.default.tags


def test_jax_gets_a_result_through_dlpack_after_its_inputs_are_read(libcuda, monkeypatch):
    jnp = pytest.importorskip("jax.numpy")
    from numbaops._interop import xla

    def imported(y):
        taken.append(DeviceArray.wrap(OnlyDlpack(y)))
        return jnp.asarray(nb.to_numpy(taken[0]))

    taken = []
    monkeypatch.setattr(xla, "shared", lambda x: upload(x, None) if hasattr(x, "shape") else x)
    monkeypatch.setattr(jnp, "from_dlpack", imported)
    assert nb.negative(jnp.ones(2)).tolist() == [-1, -1]
    assert [kind for kind, _ in libcuda.queued][:3] == ["upload", "launch", "synchronize"]
    assert allocate(2, np.float32, None).address != taken[0].address
