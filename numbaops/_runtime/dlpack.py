"""DLPack for arrays on a GPU. NumPy makes and consumes the capsules, relabelled as the host's for it."""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._compiler.halves import bfloat16, is_bfloat16

HOST, CUDA, MANAGED = 1, 2, 13
NO_ORDER = -1
"""As a consumer's stream."""

_UNSIGNED, _BFLOAT = 1, 4
_VERSIONED_HEADER = 32  # bytes before the tensor

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """The first fields of a ``DLTensor``."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
    )


def _tensor_in(capsule: Any) -> _Tensor:
    name = _name_of(capsule)
    return _Tensor.from_address(_pointer_of(capsule, name) + _VERSIONED_HEADER * name.endswith(b"versioned"))


def is_on_gpu(x: Any) -> bool:
    return hasattr(x, "__dlpack_device__") and x.__dlpack_device__()[0] in (CUDA, MANAGED)


def borrowed(x: Any, stream: int) -> np.ndarray:
    """An ndarray over the *device* memory of `x`, which it keeps alive. It is ready for work on `stream`."""
    try:
        capsule = x.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # a producer from before that argument
        capsule = x.__dlpack__(stream=stream)
    tensor = _tensor_in(capsule)
    labels = tensor.device_type, tensor.code
    tensor.device_type, tensor.code = HOST, _UNSIGNED if tensor.code == _BFLOAT else tensor.code
    try:
        array = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    finally:
        tensor.device_type, tensor.code = labels
    return array.view(bfloat16()) if tensor.code == _BFLOAT else array


def capsule_of(geometry: np.ndarray, owner: Any, device: int, max_version: Any) -> Any:
    """The capsule for an ndarray over the memory of a GPU. It keeps `owner` alive."""
    bits = geometry.view(np.uint16) if is_bfloat16(geometry.dtype) else geometry
    held = np.asarray(SimpleNamespace(__array_interface__=bits.__array_interface__, owner=owner))
    capsule = held.__dlpack__(max_version=max_version)
    tensor = _tensor_in(capsule)
    tensor.device_type, tensor.device = CUDA, device
    if bits is not geometry:
        tensor.code = _BFLOAT
    return capsule
