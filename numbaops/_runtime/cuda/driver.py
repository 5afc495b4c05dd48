"""Calls of the CUDA driver, and the GPUs that it has."""

import functools
from typing import Any

from cuda.bindings import driver as api
from cuda.bindings.driver import CUdevice_attribute, CUevent_flags, CUpointer_attribute, CUresult

DEFAULT_STREAM, PER_THREAD_STREAM = 1, 2
"""Their handles. The driver also knows the first as 0, which the array interface does not allow."""


class DriverError(RuntimeError):
    pass


def call(name: str, *args: Any) -> Any:
    """The result of the driver's function `name`, if it has one."""
    returned = getattr(api, name)(*args)
    if status := returned[0]:
        error = MemoryError if status == CUresult.CUDA_ERROR_OUT_OF_MEMORY else DriverError
        raise error(f"{name} failed on the GPU with {CUresult(status).name}")
    return returned[-1]


class Gpu:
    """Within ``with gpu:`` its primary context is current. Afterwards the caller's is again."""

    def __init__(self, number: int) -> None:
        device = call("cuDeviceGet", number)
        self.number, self.context = number, call("cuDevicePrimaryCtxRetain", device)
        self.name: str = call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        self.memory: int = call("cuDeviceTotalMem", device)
        self.capability: tuple[int, int] = (
            call(
                "cuDeviceGetAttribute",
                CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                device,
            ),
            call(
                "cuDeviceGetAttribute",
                CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                device,
            ),
        )

    def __enter__(self) -> None:
        call("cuCtxPushCurrent", self.context)

    def __exit__(self, *_: Any) -> None:
        call("cuCtxPopCurrent")


@functools.cache
def gpu_count() -> int:
    try:
        call("cuInit", 0)
        if count := call("cuDeviceGetCount"):
            return count
    except Exception as error:  # each version of the bindings has its own for a missing library
        raise RuntimeError("no CUDA driver or GPU was found") from error
    raise RuntimeError("no CUDA driver or GPU was found")


@functools.cache
def gpu_numbered(number: int) -> Gpu:
    return Gpu(number)


def gpu_holding(address: int) -> Gpu:
    """For a null address that is the current GPU."""
    if gpu_count() == 1:
        return gpu_numbered(0)
    if address:
        ordinal = CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return gpu_numbered(int(call("cuPointerGetAttribute", ordinal, address)))
    return gpu_numbered(int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0)


def describe_device() -> str:
    """The current GPU's name and compute capability. Raises if there is none."""
    gpu = gpu_holding(0)
    return "{}, compute capability {}.{}".format(gpu.name, *gpu.capability)


def check_not_captured(stream: int) -> None:
    """A user's graph would go on using scratch, tables and uploads after they are gone."""
    if stream != DEFAULT_STREAM and call("cuStreamIsCapturing", stream):
        raise RuntimeError("numbaops cannot run on a stream that is being captured: use numbaops.jit")


def order(earlier: int, later: int) -> None:
    """Make the stream `later` wait for what `earlier` holds now. The host does not wait."""
    event = call("cuEventCreate", int(CUevent_flags.CU_EVENT_DISABLE_TIMING))
    try:
        call("cuEventRecord", event, earlier)
        call("cuStreamWaitEvent", later, event, 0)
    finally:
        call("cuEventDestroy", event)
