"""What the machine offers: vector registers, caches, usable cores and the C library."""

import contextlib
import ctypes
import math
import os
import struct
import sys
from pathlib import Path
from typing import Any

from llvmlite import binding

from .numba_compat import config, get_host_cpu_features

CPU_NAME: str = config.CPU_NAME or binding.get_host_cpu_name()
CPU_FEATURES: str = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
IS_X86: bool = binding.get_process_triple().startswith("x86")
IS_ARM: bool = binding.get_process_triple().startswith(("aarch64", "arm64"))

# Compiled code calls these by our names: on Windows a process may hold several C libraries.
LIBC = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
_yield = ctypes.CDLL("kernel32").SwitchToThread if sys.platform == "win32" else LIBC.sched_yield
for _name, _function in {"malloc": LIBC.malloc, "free": LIBC.free, "yield": _yield}.items():
    binding.add_symbol(f"numbaops.{_name}", ctypes.cast(_function, ctypes.c_void_p).value)


def has_feature(name: str) -> bool:
    """Whether code is compiled for this LLVM feature, such as ``"avx512f"``."""
    return f"+{name}" in CPU_FEATURES.split(",")


REGISTER_BYTES = 64 if has_feature("avx512f") else 32 if has_feature("avx") else 16
REGISTERS = 16 if IS_X86 and REGISTER_BYTES < 64 else 32

# One count for every dtype, so that a conversion keeps its lanes. Where that spans several
# registers, they are independent chains that hide each other's latency.
LANES = 16 if REGISTER_BYTES >= 32 else 8

# Without AVX-512, AMD's masked store is microcode, and Arm has none.
STORES_UNDER_MASK = has_feature("avx512f") or (has_feature("avx") and not CPU_NAME.startswith("znver"))


def linux_caches(folder: Path = Path("/sys/devices/system/cpu/cpu0/cache")) -> dict[int, int]:
    """The size in bytes of the first core's cache at each level that the system reports."""
    sizes = {}
    with contextlib.suppress(OSError, ValueError):  # sandboxes and many Arm machines report none
        for index in sorted(folder.glob("index*")):
            sizes[int((index / "level").read_text())] = int((index / "size").read_text().strip("K\n")) * 1024
    return sizes


def macos_caches(libc: Any) -> dict[int, int]:
    """As `linux_caches`. On Apple silicon, level 2 is one performance core's share of its cluster's."""

    def read(name: bytes) -> int:
        value, size = ctypes.c_int64(0), ctypes.c_size_t(8)  # an unknown name leaves the 0
        libc.sysctlbyname(name, ctypes.pointer(value), ctypes.pointer(size), None, ctypes.c_size_t(0))
        return value.value

    share = read(b"hw.perflevel0.l2cachesize") // max(1, read(b"hw.perflevel0.cpusperl2"))
    return {2: share or read(b"hw.l2cachesize"), 3: read(b"hw.l3cachesize")}


def windows_caches(kernel32: Any) -> dict[int, int]:
    """As `linux_caches`, with the largest cache of each level."""
    records, length = ctypes.create_string_buffer(1 << 16), ctypes.c_uint32(1 << 16)
    if not kernel32.GetLogicalProcessorInformation(records, ctypes.pointer(length)):
        return {}
    # SYSTEM_LOGICAL_PROCESSOR_INFORMATION: a record whose relationship is 2 describes a cache.
    fields = struct.iter_unpack("<8xi4xB3xI8x", records.raw[: length.value])
    return {level: size for relationship, level, size in sorted(fields) if relationship == 2}


if sys.platform == "darwin":
    _caches = macos_caches(LIBC)
elif sys.platform == "win32":
    _caches = windows_caches(ctypes.CDLL("kernel32"))
else:
    _caches = linux_caches()

# These only size blocks of work, so a typical value serves where the system reports none.
LEVEL2_BYTES, LEVEL3_BYTES = _caches.get(2) or 1 << 20, _caches.get(3) or 1 << 25
PAGE = 4096


def _retained_bytes() -> int:
    setting = os.environ.get("NUMBAOPS_RETAINED_MB", "").strip()
    try:
        return min(max(0, int(float(setting or 512) * 2**20)), 1 << 62)
    except (ValueError, OverflowError):
        raise ValueError(
            f"NUMBAOPS_RETAINED_MB must be a number of megabytes, such as 512, not {setting!r}"
        ) from None


RETAINED_BYTES = _retained_bytes()
"""The most memory that is kept for results. Half as much again may be kept for kernels' scratch."""


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may run on, cut to its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = (int(word) for name in files for word in (cgroup / name).read_text().split())
        except (OSError, ValueError):  # no such hierarchy, or a quota of "max"
            continue
        if quota > 0:
            return min(cores, math.ceil(quota / period))
    return cores
