"""Compiles a kernel as the package does, with NVIDIA's tools, which need no GPU, and inspects the result."""

import functools
import re
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from numba.core import types

from numbaops._runtime.cuda import compiler, cuda

from .errors import KernelError, is_excused

ARCHITECTURES = (8, 0), (9, 0)
# libdevice's float32 sine and cosine reduce a huge angle with one float64 product, by π / 2^65.
_ANGLE_REDUCTION = re.compile(r"cvt\.rn\.f64\.s64.*\s+mul\.f64.* 0d3BF921FB54442D19;\s+cvt\.rn\.f32\.f64.*")
ANGLE_STACK = 32
"""The bytes of stack that each of libdevice's sines takes for that reduction."""


class Resources(NamedTuple):
    registers: int
    shared: int
    stack: int
    spilled: int


@functools.cache
def prove(kernel, signature):
    """Fail unless this specialisation assembles, and takes the words that the package packs for it.

    It must not spill, use the stack, or compute in float64 unasked.
    """
    name, ptx = f"{kernel.py_func.__name__}{signature}", ptx_of(kernel, signature)
    parameters = re.findall(r"\.param \.[a-z](\d+)", re.search(r"\.entry [^(]*\(([^)]*)\)", ptx)[1])
    if list(map(int, parameters)) != _widths(types.Tuple((types.int64, *signature))):
        raise KernelError(f"{name} takes other parameters than it is given")
    promoted = re.search(r".*\w\.f64.*", _ANGLE_REDUCTION.sub("", ptx))
    if promoted and not any(map(_has_float64, signature)) and not is_excused(kernel, "FLOAT64_REASONS"):
        raise KernelError(f"{name} computes in float64 without a float64 argument: {promoted[0].strip()}")
    for architecture in ARCHITECTURES:
        used = resources(kernel, signature, architecture)
        if used.spilled:
            raise KernelError(f"{name} spills registers on {architecture}")
        if used.stack > ANGLE_STACK * len(_ANGLE_REDUCTION.findall(ptx)) and not is_excused(
            kernel, "STACK_REASONS"
        ):
            raise KernelError(f"{name} keeps {used.stack} bytes on the stack on {architecture}")


@functools.lru_cache(maxsize=8)
def ptx_of(kernel, signature):
    device = SimpleNamespace(compute_capability=ARCHITECTURES[0])
    with mock.patch.object(cuda.dispatcher, "get_current_device", lambda: device):
        return compiler.ptx_of(kernel, signature, ARCHITECTURES[0])


@functools.cache
def resources(kernel, signature, architecture):
    """What the assembler reports."""
    try:
        _, report = compiler.assemble(
            ptx_of(kernel, signature), architecture, "-verbose", "-no-cache", "-Xptxas=-v"
        )
    except RuntimeError as error:
        raise KernelError(str(error)) from None

    def largest(pattern):
        return max(map(int, re.findall(pattern, report)))

    shared = largest(r"(\d+) bytes smem") if "smem" in report else 0
    return Resources(
        largest(r"(\d+) registers"), shared, largest(r"(\d+) bytes stack"), largest(r"(\d+) bytes spill")
    )


def _widths(typ):
    if isinstance(typ, types.BaseTuple):
        return [width for part in typ for width in _widths(part)]
    if isinstance(typ, types.Array):
        return [64] * (5 + 2 * typ.ndim)
    return [8 if typ == types.boolean else getattr(typ, "bitwidth", 64)]


def _has_float64(typ):
    if isinstance(typ, types.BaseTuple):
        return any(map(_has_float64, typ))
    return getattr(typ, "dtype", typ) == types.float64
