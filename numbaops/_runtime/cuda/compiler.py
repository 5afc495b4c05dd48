"""From a kernel and its argument types to a cubin, which is kept on disk. Only this imports `numba.cuda`."""

import functools
import importlib
import re
from importlib import metadata
from typing import Any
from unittest import mock

import numpy as np
from numba import types

from ..._compiler import cache
from ..._compiler.native import identity_of
from ..._compiler.numba_compat import jit_enabled
from ..._compiler.system import array_at

try:
    import numba_cuda  # noqa: F401
    from cuda.bindings import nvjitlink
    from numba import cuda

    if not hasattr(np, "row_stack"):  # NumPy 2.5 dropped it, and numba-cuda 0.30 still implements it
        with mock.patch.object(np, "row_stack", lambda tup: np.vstack(tup), create=True):
            importlib.import_module("numba.cuda.np.arrayobj")
except Exception as error:
    raise ImportError(f"GPU arrays need numba-cuda: pip install 'numbaops[cuda]' ({error})") from error
if getattr(cuda, "implementation", None) != "NVIDIA":
    raise ImportError(
        "numba.cuda is Numba's own deprecated target, although numba-cuda is installed: install numba-cuda "
        "in this environment's site-packages, where its .pth file runs, and not through PYTHONPATH"
    )
if cuda.config.ENABLE_CUDASIM:
    raise ImportError("numbaops' kernels cannot run in Numba's CUDA simulator: unset NUMBA_ENABLE_CUDASIM")

Capability = tuple[int, int]
Signature = tuple[Any, ...]


@functools.cache
def guarded(kernel: Any) -> Any:
    """`kernel` as it is launched: it does nothing if the word at the address `guard` is set.

    That is how a graph stops after a failed check, with no wait. Outside a graph the address is 0.
    """
    body = cuda.jit(device=True, forceinline=True)(kernel.py_func)

    def entry(guard: int, args: tuple[Any, ...]) -> None:
        if guard == 0 or array_at(guard, 1, np.int64)[0] == 0:
            body(*args)

    entry.__name__ = entry.__qualname__ = kernel.py_func.__name__  # for profilers
    return entry


def ptx_of(kernel: Any, signature: Signature, capability: Capability) -> str:
    arguments = types.int64, types.Tuple(signature)
    options = {"cc": capability, "launch_bounds": kernel.targetoptions.get("launch_bounds")}
    with jit_enabled():
        return cuda.compile_ptx(guarded(kernel), arguments, device=False, abi="numba", **options)[0]


def assemble(ptx: str, capability: Capability, *options: str) -> tuple[bytes, str]:
    """A cubin, and the assembler's report."""
    flags = ["-arch=sm_{}{}".format(*capability), *options]
    linker = nvjitlink.create(len(flags), flags)

    def read(name: str) -> bytes:
        found = bytearray(getattr(nvjitlink, f"get_{name}_size")(linker))
        getattr(nvjitlink, f"get_{name}")(linker, found)
        return bytes(found)

    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source := ptx.encode(), len(source), "kernel")
        nvjitlink.complete(linker)
        return read("linked_cubin"), read("info_log").decode(errors="replace")
    except nvjitlink.nvJitLinkError as error:
        raise RuntimeError(
            f"no cubin for {flags[0]}: {read('error_log').decode(errors='replace')}"
        ) from error
    finally:
        nvjitlink.destroy(linker)


@functools.cache
def _tools() -> Any:
    return metadata.version("numba-cuda"), nvjitlink.version()


def cubin_of(kernel: Any, signature: Signature, capability: Capability) -> tuple[bytes, bytes]:
    """The name of the entry, and the cubin: from the cache, if that has it."""
    identity = repr(identity_of(kernel.py_func))
    name = f"cubin_{kernel.py_func.__name__}_{cache.digest(identity, str(signature), capability, _tools())}"
    if (stored := cache.read(name)) is None:
        ptx = ptx_of(kernel, signature, capability)
        (entry,) = re.findall(r"\.entry (\S+)\(", ptx)
        stored = entry.encode() + b"\n" + assemble(ptx, capability)[0]
        if " at 0x" not in identity:  # such an object is known to this process alone
            cache.write(name, stored)
    entry, _, cubin = stored.partition(b"\n")
    return entry, cubin
