"""Running the kernels on the memory of tensors."""

import contextlib
from typing import Any

import numpy as np
import torch

from .._autodiff.rules import Arguments, rule_for
from .._compiler.halves import is_bfloat16
from .._compiler.nested import leaves, map_leaves
from .._dispatch.function import Function
from .._runtime.arrays import gpu
from .._runtime.device_array import DeviceArray
from .staging import is_array, on_stream, with_host_seeds

_DTYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64"
TO_NUMPY = {getattr(torch, name): np.dtype(name) for name in _DTYPES.split()}
with contextlib.suppress(ImportError):  # without it, the bridge has PyTorch convert bfloat16
    import ml_dtypes

    TO_NUMPY[torch.bfloat16] = np.dtype(ml_dtypes.bfloat16)


def tensors_in(tree: Any) -> list[Any]:
    """The tensors in nested tuples, lists and dicts."""
    if isinstance(tree, torch.Tensor):
        return [tree]
    nested = isinstance(tree, (tuple, list, dict))
    return [x for x in leaves(tree) if isinstance(x, torch.Tensor)] if nested else []


def shared(x: Any) -> Any:
    """The memory of a tensor, as an array that the kernels take."""
    if not isinstance(x, torch.Tensor):
        return x
    if x.is_cuda:
        return on_stream(x.detach(), torch.cuda.current_stream(x.device).cuda_stream)
    if x.dtype is torch.bfloat16:
        if x.dtype not in TO_NUMPY:
            raise TypeError("this use of a bfloat16 tensor needs ml_dtypes: pip install ml_dtypes")
        return x.detach().resolve_neg().view(torch.int16).numpy().view(TO_NUMPY[x.dtype])
    return x.detach().resolve_neg().numpy()


def as_tensor(x: Any, arguments: Any) -> Any:
    """A result as a tensor that shares its memory."""
    if type(x) is DeviceArray and isinstance(x.owner, torch.Tensor):
        return gpu().export(x)
    if isinstance(getattr(x, "dtype", None), np.dtype) and is_bfloat16(x.dtype):
        array = np.asarray(x) if isinstance(x, (np.ndarray, np.generic)) else DeviceArray.wrap(x)
        return as_tensor(array.view(np.int16), arguments).view(torch.bfloat16)
    if isinstance(x, (np.ndarray, np.generic)):
        return torch.from_numpy(np.asarray(x))
    if not is_array(x) or isinstance(x, torch.Tensor):
        return x
    return torch.as_tensor(x, device=next((t.device for t in tensors_in(arguments) if t.is_cuda), "cuda"))


def run(function: Function, arguments: Arguments) -> Any:
    """Call the kernels now. Autograd learns which tensors were written to, and nothing else."""
    views = {name: map_leaves(shared, x) for name, x in arguments.items()}
    results = function.public(**with_host_seeds(function, views))
    # An array that comes back twice, or that is `out`, is one tensor: so autograd sees a later write to it.
    known: dict[int, Any] = {}
    for name in rule_for(function).writes(arguments):
        known.update(zip(map(id, leaves(views[name])), leaves(arguments[name])))
        torch.autograd.graph.increment_version(tensors_in(arguments[name]))
    return map_leaves(
        lambda y: known[id(y)] if id(y) in known else known.setdefault(id(y), as_tensor(y, arguments)),
        results,
    )
