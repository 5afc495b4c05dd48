"""A mock of the driver's bindings, over host memory. All of the package's runtime runs on it unchanged."""

import collections
import ctypes
import itertools
import threading

import numpy as np
from cuda.bindings.driver import CUpointer_attribute, CUresult

from .errors import KernelError
from .kernels import Launch, memory_at

CAPACITY = 2**32
POISON = 0x7FFF
"""Repeated, it is NaN as every float, and far out of range as an index."""

OK = (CUresult.CUDA_SUCCESS,)


def poison(address, size):
    memory_at(address, (size // 2,), np.uint16).fill(POISON)


class LibCuda(threading.local):
    """Each thread has its own stack of contexts. The rest is shared."""

    gpus = 1
    queued = collections.deque(maxlen=1000)  # noqa: RUF012
    """What was last put on streams, as ``(kind, stream, ...)``."""
    launches = collections.deque(maxlen=1000)  # noqa: RUF012
    calls = collections.Counter()  # noqa: RUF012
    functions, reached = {}, {}
    """By handle: a kernel and its signature, and what `Launch.run` should know that it finds by address."""
    blocks, _events, _captures, _graphs = {}, {}, {}, {}
    _handles = itertools.count(100)

    def __init__(self):
        self.contexts = []

    def reset(self):
        for record in self.queued, self.launches, self.calls:
            record.clear()

    def queue(self, kind, stream, work):
        if not self.contexts:
            raise KernelError(f"a {kind} with no current context")
        if stream in self._captures:
            if kind not in ("launch", "memset", "product"):
                raise KernelError(f"a {kind} on a stream that is being captured")
            return self._captures[stream].append((kind, work))
        self.queued.append((kind, stream))
        self.calls[kind] += 1
        work()

    # Devices

    def cuInit(self, flags):
        return OK

    def cuDeviceGetCount(self):
        return *OK, self.gpus

    def cuDeviceGet(self, number):
        return *OK, number

    def cuDeviceGetName(self, size, device):
        return *OK, b"emulated on the CPU\0 "

    def cuDeviceTotalMem(self, device):
        return *OK, CAPACITY

    def cuDeviceGetAttribute(self, attribute, device):
        return *OK, 8 if attribute.name.endswith("MAJOR") else 0

    def cuDevicePrimaryCtxRetain(self, device):
        return *OK, device + 1

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)
        return OK

    def cuCtxPopCurrent(self):
        return *OK, self.contexts.pop()

    def cuCtxGetCurrent(self):
        return *OK, self.contexts[-1] if self.contexts else 0

    def cuCtxGetDevice(self):
        return *OK, self.contexts[-1] - 1

    # Memory

    def cuMemAlloc(self, size):
        self.calls["allocation"] += 1
        if size > CAPACITY:
            return CUresult.CUDA_ERROR_OUT_OF_MEMORY, None
        block = np.empty(size + 256, np.uint8)
        address = block.ctypes.data + -block.ctypes.data % 256
        self.blocks[address] = block, size, self.cuCtxGetDevice()[1]
        return *OK, address

    def cuMemFree(self, address):
        self.calls["free"] += 1
        del self.blocks[address]
        return OK

    def cuPointerGetAttribute(self, attribute, pointer):
        assert attribute == CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        found = (gpu for start, (_, size, gpu) in list(self.blocks.items()) if 0 <= pointer - start < size)
        return *OK, next(found, 0)

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        self.queue("upload", stream, lambda: ctypes.memmove(target, source, size))
        return OK

    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        self.queue("download", stream, lambda: ctypes.memmove(target, source, size))
        return OK

    def cuMemsetD8Async(self, target, byte, size, stream):
        self.queue("memset", stream, lambda: ctypes.memset(target, byte, size))
        return OK

    # Streams and events

    def cuStreamCreate(self, flags):
        return *OK, next(self._handles)

    cuEventCreate = cuStreamCreate

    def cuStreamDestroy(self, stream):
        return OK

    def cuStreamSynchronize(self, stream):
        self.queue("synchronize", stream, lambda: None)
        return OK

    def cuEventRecord(self, event, stream):
        self._events[event] = stream
        return OK

    def cuStreamWaitEvent(self, stream, event, flags):
        self.queued.append(("wait", stream, self._events[event]))
        return OK

    def cuEventDestroy(self, event):
        del self._events[event]
        return OK

    # Kernels and graphs

    def cuModuleLoadData(self, cubin):
        return *OK, cubin

    def cuModuleGetFunction(self, module, name):
        self.functions[handle := next(self._handles)] = module
        return *OK, handle

    def cuLaunchKernel(self, function, *arguments):
        *extents, _, stream, parameters, _ = arguments
        launch = Launch(*self.functions[function], tuple(extents[:3]), tuple(extents[3:]), parameters)
        launch.gpu, reached = self.cuCtxGetDevice()[1], self.reached.get(parameters, ())
        self.launches.append(launch)
        self.queue("launch", stream, lambda: launch.run(reached))
        return OK

    def cuStreamBeginCapture(self, stream, mode):
        assert stream > 2, "a default stream cannot be captured"
        self._captures[stream] = []
        return OK

    def cuStreamIsCapturing(self, stream):
        return *OK, stream in self._captures

    def cuStreamEndCapture(self, stream):
        self.calls["capture"] += 1
        self._graphs[handle := next(self._handles)] = self._captures.pop(stream)
        return *OK, handle

    def cuGraphInstantiate(self, graph, flags):
        self.calls["instantiation"] += 1
        self._graphs[handle := next(self._handles)] = self._graphs[graph]
        return *OK, handle

    def cuGraphExecUpdate(self, executable, graph):
        if [kind for kind, _ in self._graphs[executable]] != [kind for kind, _ in self._graphs[graph]]:
            return CUresult.CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, None
        self._graphs[executable] = self._graphs[graph]
        return *OK, None

    def cuGraphLaunch(self, executable, stream):
        self.queue("graph", stream, lambda: [work() for _, work in self._graphs[executable]])
        return OK

    def cuGraphDestroy(self, graph):
        del self._graphs[graph]
        return OK

    cuGraphExecDestroy = cuGraphDestroy


libcuda = LibCuda()
