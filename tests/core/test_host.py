"""What is read from the operating system and from Python's objects, which differs between platforms."""

import ctypes
import struct
from types import SimpleNamespace

import numpy as np

from numbaops._compiler import host, python_entry


def test_linux_cache_sizes_go_by_level_and_may_be_missing(tmp_path):
    assert host.linux_caches(tmp_path / "absent") == {}
    for index, (level, size) in enumerate([(1, "64K"), (2, "2048K")]):
        (tmp_path / f"index{index}").mkdir()
        (tmp_path / f"index{index}" / "level").write_text(f"{level}\n")
        (tmp_path / f"index{index}" / "size").write_text(f"{size}\n")
    (tmp_path / "index2").mkdir()
    assert host.linux_caches(tmp_path) == {1: 1 << 16, 2: 1 << 21}


def test_macos_cache_sizes():
    def system(values):
        def sysctlbyname(name, value, *_):
            value[0] = values.get(name.decode(), 0)

        return SimpleNamespace(sysctlbyname=sysctlbyname)

    apple = {"hw.perflevel0.l2cachesize": 12 << 20, "hw.perflevel0.cpusperl2": 4, "hw.l2cachesize": 4 << 20}
    assert host.macos_caches(system(apple)) == {2: 3 << 20, 3: 0}
    intel = {"hw.l2cachesize": 1 << 18, "hw.l3cachesize": 1 << 23}
    assert host.macos_caches(system(intel)) == {2: 1 << 18, 3: 1 << 23}


def test_windows_cache_sizes():
    listed = [(0, 1, 0), (2, 2, 1 << 20), (2, 3, 1 << 25), (2, 2, 1 << 19), (3, 2, 1 << 30)]
    records = b"".join(
        struct.pack("@QiIBBHIiI", 1, relationship, 0, level, 8, 64, size, 0, 0)
        for relationship, level, size in listed
    )

    def describe(buffer, length):
        buffer.raw, length[0] = records, len(records)
        return 1

    sizes = host.windows_caches(SimpleNamespace(GetLogicalProcessorInformation=describe))
    assert sizes == {2: 1 << 20, 3: 1 << 25}
    assert host.windows_caches(SimpleNamespace(GetLogicalProcessorInformation=lambda *_: 0)) == {}


def test_the_offsets_into_objects_hold_in_this_interpreter():
    def field(obj, name, ctype=ctypes.c_ssize_t):
        return ctype.from_address(id(obj) + getattr(python_entry, name)).value

    x = np.zeros((4, 6), np.float32)[:, ::2]
    pair = x, 2.5
    assert field(x, "_TYPE") == id(np.ndarray)
    assert (field(pair, "_LENGTH"), field(pair, "_ITEMS")) == (2, id(x))
    assert field(pair[1], "_HEAD", ctypes.c_double) == 2.5
    assert (field(x, "_DATA"), field(x, "_DTYPE")) == (x.ctypes.data, id(x.dtype))
    assert (field(x, "_NDIM", ctypes.c_int), field(x, "_FLAGS", ctypes.c_int)) == (2, x.flags.num)
    for name, expected in ("_SHAPE", x.shape), ("_STRIDES", x.strides):
        assert tuple((ctypes.c_ssize_t * 2).from_address(field(x, name))) == expected
    assert field(x.dtype, "_TYPE_NUMBER", ctypes.c_int) == x.dtype.num
