"""Compiles a kernel with NVIDIA's own tools, which need no GPU, and inspects the result."""

import functools
import re
from types import SimpleNamespace
from unittest import mock

from cuda.bindings import nvjitlink
from numba.core import types

from numbaops._runtime.cuda.runtime import cuda

from .errors import KernelError, is_excused

ARCHITECTURES = "sm_80", "sm_90"
_OLDEST = (8, 0)
# libdevice's float32 sine and cosine reduce a huge angle with one float64 product, by π / 2^65.
_ANGLE_REDUCTION = re.compile(r"cvt\.rn\.f64\.s64.*\s+mul\.f64.* 0d3BF921FB54442D19;\s+cvt\.rn\.f32\.f64.*")


@functools.cache
def prove(kernel, signature):
    """Fail unless this specialisation assembles, without spills or stray float64 arithmetic."""
    name = f"{kernel.py_func.__name__}{signature}"
    ptx = compile_ptx(kernel, signature)
    promoted = re.search(r".*\w\.f64.*", _ANGLE_REDUCTION.sub("", ptx))
    if promoted and not any(map(_has_float64, signature)) and not is_excused(kernel, "FLOAT64_REASONS"):
        raise KernelError(f"{name} computes in float64 without a float64 argument: {promoted[0].strip()}")
    for architecture in ARCHITECTURES:
        spills = re.findall(r"(\d+) bytes spill", assemble(ptx, architecture))
        if not spills:
            raise KernelError(f"{name}: the assembler did not report on spills for {architecture}")
        if any(map(int, spills)):
            raise KernelError(f"{name} spills registers on {architecture}")


def compile_ptx(kernel, signature):
    device = SimpleNamespace(compute_capability=_OLDEST)
    with (
        mock.patch.object(cuda.dispatcher, "get_current_device", lambda: device),
        mock.patch.object(cuda.codegen.CUDACodeLibrary, "_ensure_cc", lambda self, cc: _OLDEST),
    ):
        compiled = cuda.dispatcher._Kernel(kernel.py_func, signature, **kernel.targetoptions)
        return compiled._codelibrary.get_asm_str()


def assemble(ptx, architecture):
    """Build a cubin, and return the assembler's report on it."""
    options = [f"-arch={architecture}", "-verbose", "-no-cache", "-Xptxas=-v"]
    linker = nvjitlink.create(len(options), options)
    try:
        source = ptx.encode()
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "kernel")
        nvjitlink.complete(linker)
        return _log(linker, nvjitlink.get_info_log_size, nvjitlink.get_info_log)
    except nvjitlink.nvJitLinkError as error:
        log = _log(linker, nvjitlink.get_error_log_size, nvjitlink.get_error_log)
        raise KernelError(f"no cubin for {architecture}: {log}") from error
    finally:
        nvjitlink.destroy(linker)


def _log(linker, size, read):
    text = bytearray(size(linker))
    read(linker, text)
    return text.decode(errors="replace")


def _has_float64(typ):
    if isinstance(typ, types.BaseTuple):
        return any(map(_has_float64, typ))
    return getattr(typ, "dtype", typ) == types.float64
