"""A `DeviceArray` has NumPy's views, copies and conversions."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from numbaops._runtime.cuda import assign, astype, download, duplicate, export, fill, to_device, upload
from numbaops._runtime.device_array import DeviceArray
from tests.emulator import install, to_device_strided, to_host

install()

HOST = np.arange(120, dtype=np.float32).reshape(4, 5, 6)
VIEWS = {
    "element": lambda x: x[1, -2, 3, ...],
    "steps": lambda x: x[::-1, 1:4, ::2],
    "new axes": lambda x: x[None, ..., None, 2],
    "empty": lambda x: x[:, 3:3],
    "T": lambda x: x.T,
    "transpose": lambda x: x.transpose((1, 0, 2)),
    "reshape": lambda x: x.reshape(-1, 10),
    "strided reshape": lambda x: x[..., ::2].reshape((20, 3)),
    "rank 5": lambda x: x.reshape(2, 2, 5, 2, 3).T,
    "ravel": lambda x: x[1:].ravel(),
    "view": lambda x: x.view(np.int32),
}


def device(host):
    return DeviceArray.wrap(to_device_strided(host))


def foreign(**fields):
    interface = {"version": 3, "shape": (3,), "typestr": "<f4", "data": (4096, False)}
    return SimpleNamespace(__cuda_array_interface__=interface | fields)


def unaligned(host):
    result = np.ndarray(host.shape, host.dtype, np.zeros(host.nbytes + 1, np.uint8), 1)
    result[...] = host
    return result


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_match_numpy(view):
    actual, expected = view(device(HOST)), view(HOST)
    for name in "shape", "ndim", "size", "dtype", "strides", "itemsize", "nbytes":
        assert getattr(actual, name) == getattr(expected, name)
    assert actual.flags.c_contiguous == expected.flags.c_contiguous
    assert_array_equal(download(actual), expected, strict=True)
    assert_array_equal(to_host(export(actual)), expected, strict=True)


def test_what_would_read_device_memory_on_the_host_is_refused():
    x = DeviceArray.wrap(foreign(shape=(3, 2)))
    assert x[1, 1].shape == () and x[1, 1].address == 4096 + 12
    with pytest.raises(ValueError, match="copy"):
        x.T.ravel()
    with pytest.raises(TypeError, match="basic indices"):
        x[[0, 1]]
    with pytest.raises(TypeError, match="to_numpy"):
        np.asarray(x)


def test_wrap_honours_the_interface():
    assert DeviceArray.wrap(foreign(stream=7))[1:].__cuda_array_interface__["stream"] == 7
    with pytest.raises(TypeError, match="mask"):
        DeviceArray.wrap(foreign(mask=foreign()))
    with pytest.raises(ValueError, match="read-only"):
        fill(DeviceArray.wrap(foreign(data=(4096, True)))[1:], 0)


@pytest.mark.parametrize(
    "host", [unaligned(HOST).T, HOST.astype(">f4")[::-1], np.broadcast_to(HOST[0], HOST.shape)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_astype_cleans_any_layout(host, dtype):
    clean = astype(device(host), dtype)
    assert clean.flags.c_contiguous and clean.flags.aligned and astype(clean, dtype) is clean
    assert_array_equal(download(clean), host.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("source", "target"), [("?", "f4"), ("f4", "?"), ("i1", "i8"), ("f8", "i4"), ("i8", "f2"), ("f2", "f8")]
)
def test_conversions_match_numpy(source, target):
    host = np.array([0, 1, -3.75, 0.5, 100]).astype(source)
    assert_array_equal(download(astype(device(host), target)), host.astype(target), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float16_converts_exactly_at_every_value_and_tie(dtype):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        assert_array_equal(download(astype(device(halves), dtype)), halves.astype(dtype))
        exact = np.append(halves[:0x7C00].astype(dtype), dtype(65536))
        ties = (exact[1:] + exact[:-1]) / 2
        extremes = np.array([1e30, 1e-40, np.inf, np.nan], dtype)
        host = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), extremes])
        host = np.concatenate([host, -host])
        expected = host.astype(np.float16)
    assert_array_equal(download(astype(device(host), np.float16)).view("u2"), expected.view("u2"))


@pytest.mark.parametrize("prepare", [np.copy, unaligned, lambda x: x.astype(">f4")])
def test_fill_and_assign_write_only_their_view(prepare):
    expected = prepare(HOST)
    x = device(expected)
    fill(x[::2, :, ::-3], -1.5)
    assign(x[1:], x[:-1])
    assign(x[0], upload(np.arange(6.0), x))
    expected[::2, :, ::-3] = -1.5
    expected[1:] = expected[:-1]
    expected[0] = np.arange(6.0)
    assert_array_equal(download(x), expected)


def test_overlap_is_decided_by_address_ranges():
    x = device(HOST)
    assert x[:2].overlaps(x[:0:-1])
    assert not x[:2].overlaps(x[2:]) and not x.overlaps(x[:0]) and not x.overlaps(duplicate(x))


def test_to_device_gives_an_array_that_copies():
    assert_array_equal(to_host(to_device(HOST.T)), HOST.T, strict=True)


def test_views_need_no_cuda_and_a_missing_package_is_named():
    script = """
import sys, numbaops, numbaops._runtime.device_array
assert not {"numba.cuda", "cupy"} & set(sys.modules)
sys.modules["numba_cuda"] = None
from numbaops.__main__ import info
print(info()["CUDA"])
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.startswith("unavailable") and "numbaops[cuda]" in output and output.count("\n") == 1
