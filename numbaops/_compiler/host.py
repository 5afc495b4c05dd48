"""What the processor offers: vector registers, caches and usable cores."""

import math
import os
from pathlib import Path

from llvmlite import binding

from .numba_compat import config, get_host_cpu_features

CPU_NAME: str = config.CPU_NAME or binding.get_host_cpu_name()
CPU_FEATURES: str = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
IS_X86: bool = binding.get_process_triple().startswith("x86")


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


def _cache_bytes(level: int, usual: int) -> int:
    try:
        size = Path(f"/sys/devices/system/cpu/cpu0/cache/index{level}/size").read_text()
        return int(size.strip("K\n")) * 1024 or usual
    except (OSError, ValueError):
        return usual


LEVEL2_BYTES, LEVEL3_BYTES = _cache_bytes(2, 1 << 20), _cache_bytes(3, 1 << 25)
PAGE = 4096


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
