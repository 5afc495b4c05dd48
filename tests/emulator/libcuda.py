"""A mock of two GPUs *under* numba-cuda, so that its host code and our real driver functions run.

Memory is the host's. Kernels are compiled and their arguments packed, but they are not executed.
"""

import ctypes
import itertools
import logging
import re
import weakref
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver as binding
from cuda.core._kernel_arg_handler import ParamHolder

from numbaops._runtime.cuda import runtime
from numbaops._runtime.cuda.runtime import cuda

from . import REAL_DRIVER

_CAPACITY = 2**30


class Device:
    name, compute_capability = "mock", (8, 0)

    def __init__(self, number):
        self.id = number
        self._context = cuda.cudadrv.driver.Context(weakref.proxy(self), binding.CUcontext(number + 1))

    def get_primary_context(self):
        return self._context


class LibCuda:
    """`queued` lists what was put on streams, and `launches` what each kernel was given."""

    def __init__(self, monkeypatch):
        self.queued, self.launches, self.contexts = [], [], []
        self._blocks, self._events, self._handles = {}, {}, itertools.count(100)
        numba_driver, devices = cuda.cudadrv.driver, cuda.cudadrv.devices
        calls = {name: getattr(self, name) for name in dir(self) if name.startswith("cu")}
        calls |= {"initialization_error": None, "get_device_count": lambda: 2, "get_device": Device}
        for name, value in calls.items():
            monkeypatch.setitem(vars(numba_driver.driver), name, value)
        monkeypatch.setattr(numba_driver, "_logger", logging.getLogger(__name__), raising=False)
        monkeypatch.setattr(numba_driver, "_to_core_stream", int)
        monkeypatch.setattr(devices, "_runtime", devices._Runtime())
        monkeypatch.setattr(cuda, "gpus", devices._runtime.gpus)
        monkeypatch.setattr(cuda.codegen.CUDACodeLibrary, "get_cufunc", lambda library: _load(library))
        monkeypatch.setattr(cuda.dispatcher._Kernel, "bind", lambda kernel: None)
        monkeypatch.setattr(cuda.dispatcher, "LaunchConfig", SimpleNamespace)
        monkeypatch.setattr(cuda.dispatcher, "launch", self._launch)
        for name, function in REAL_DRIVER.items():
            monkeypatch.setattr(runtime, name, function)

    def _launch(self, stream, config, ptx, *args):
        entry = re.search(r"\.entry [^(]*\(([^)]*)\)", ptx)[1]
        widths = [int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", entry)]
        assert [_width(arg) for arg in args] == widths
        packed = ParamHolder(args)
        slots = (ctypes.c_void_p * len(args)).from_address(packed.ptr)
        words = [int.from_bytes(ctypes.string_at(*at), "little", signed=True) for at in zip(slots, widths)]
        self.queued.append(("launch", stream))
        self.launches.append(SimpleNamespace(device=self.cuCtxGetDevice(), words=words))

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def cuCtxPopCurrent(self):
        return self.contexts.pop()

    def cuCtxGetCurrent(self):
        return self.contexts[-1] if self.contexts else binding.CUcontext(0)

    def cuCtxGetDevice(self):
        return int(self.contexts[-1]) - 1

    def cuMemGetInfo(self):
        return _CAPACITY, _CAPACITY

    def cuMemAlloc(self, size):
        if size > _CAPACITY:
            code = binding.CUresult.CUDA_ERROR_OUT_OF_MEMORY
            raise cuda.cudadrv.driver.CudaAPIError(code, f"Call to cuMemAlloc results in {code.name}")
        block = np.empty(size, np.uint8)
        self._blocks[range(block.ctypes.data, block.ctypes.data + size)] = block, self.cuCtxGetDevice()
        return binding.CUdeviceptr(block.ctypes.data)

    def cuMemFree(self, pointer):
        """Blocks last as long as the mock."""

    def cuPointerGetAttribute(self, attribute, pointer):
        assert attribute == binding.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        (device,) = (device for span, (_, device) in self._blocks.items() if int(pointer) in span)
        return device

    def cuMemcpyHtoDAsync(self, target, source, size, stream=0):
        ctypes.memmove(int(target), int(source), size)
        self.queued.append(("copy", stream))

    cuMemcpyHtoD = cuMemcpyDtoH = cuMemcpyDtoHAsync = cuMemcpyHtoDAsync

    def cuStreamCreate(self, flags):
        return binding.CUstream(next(self._handles))

    def cuStreamSynchronize(self, stream):
        self.queued.append(("synchronize", stream))

    def cuStreamDestroy(self, stream):
        self.queued.append(("destroy", int(stream)))

    def cuEventCreate(self, flags):
        return binding.CUevent(next(self._handles))

    def cuEventRecord(self, event, stream):
        self._events[event] = stream

    def cuStreamWaitEvent(self, stream, event, flags):
        self.queued.append(("wait", stream, self._events[event]))

    def cuEventDestroy(self, event):
        self._events.pop(int(event), None)


def _load(library):
    return SimpleNamespace(kernel=library.get_asm_str())


def _width(arg):
    if isinstance(arg, bool | np.bool_):
        return 1
    return 8 if isinstance(arg, int) or arg is None else ctypes.sizeof(arg)
