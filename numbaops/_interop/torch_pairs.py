"""A `differentiable` pair on tensors: a step of autograd, and in graphs ``numbaops::call_python``."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .._autodiff.flat_calls import FlatCall, Values
from .._dispatch.records import new_handle
from .._graph.graph import Spec
from . import torch_compat
from .host_calls import HostCall, preferring
from .torch_autograd import check_reverse_mode, restore, save
from .torch_func import is_transformed
from .torch_memory import TO_NUMPY, as_tensor, shared

_STAGED: dict[str, HostCall] = {}
"""The calls that graphs hold, by handle."""


def call_python(call: FlatCall, values: Values) -> tuple[Any, ...]:
    host = HostCall(call, values, torch.Tensor)
    tensors = [values[k] for k in host.positions]
    if not (torch_compat.is_tracing() or any(x.is_meta for x in tensors)):
        return _with_autograd(host, tensors, functools.partial(_run, host, tensors))
    _specs(host, tensors, True)  # a graph's operator may not run until later, and the call must know its form
    _STAGED[handle := new_handle(host)] = host
    return tuple(torch.ops.numbaops.call_python(call.name, handle, tensors))


def _with_autograd(host: HostCall, tensors: Values, compute: Callable[[bool], Any]) -> tuple[Any, ...]:
    """``compute(is_recorded)`` gives the outputs."""
    check_reverse_mode(host.call.name, [("an argument", x) for x in tensors])
    if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
        return _Step.apply(host, compute, *tensors)
    return tuple(compute(False))


def _outputs(host: HostCall, tensors: Values, is_recorded: bool, on_plain: Callable[[], Any]) -> Any:
    """If the call `is_recorded`, its backward alone gives gradients, so no other tensor may need one."""
    with torch.set_grad_enabled(torch.is_grad_enabled() or (is_recorded and host.call.has_rule)):
        outputs = preferring(on_plain, lambda: host.on_own([x.detach() for x in tensors]))
    if is_recorded and any(getattr(y, "requires_grad", False) for y in outputs):
        raise TypeError(f"{host.call.name} uses a tensor that requires grad, but is not one of its arguments")
    return outputs


def _run(host: HostCall, tensors: Values, is_recorded: bool) -> list[Any]:
    """The user's code may reuse the memory of what it returns, so the outputs are copies."""
    outputs = _outputs(host, tensors, is_recorded, lambda: host.on_plain(list(map(shared, tensors))))

    def copied(y: Any) -> Any:
        if isinstance(y, np.ndarray | np.generic):
            return torch.from_numpy(np.array(y, order="C"))
        y = y if isinstance(y, torch.Tensor) else as_tensor(y, tensors)
        return y.clone(memory_format=torch.contiguous_format) if isinstance(y, torch.Tensor) else y

    return list(map(copied, outputs))


def _specs(host: HostCall, tensors: Values, is_recorded: bool) -> list[tuple[Any, Any]]:
    """The shape and PyTorch's dtype of each output. int() pins a symbolic length."""

    def on_constants() -> Any:
        specs = [Spec(tuple(map(int, x.shape)), _numpy_dtype(x)) for x in tensors]
        return host.specs(specs, any(x.is_cuda for x in tensors))

    outputs = _outputs(host, tensors, is_recorded, on_constants)
    return [(y.shape, getattr(torch, y.dtype.name) if type(y) is Spec else y.dtype) for y in outputs]


def _numpy_dtype(x: Any) -> Any:
    if x.dtype not in TO_NUMPY:
        raise TypeError(f"an argument has dtype {x.dtype}, which NumPy lacks")
    return TO_NUMPY[x.dtype]


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, host: HostCall, compute: Callable[[bool], Any], *tensors: Any) -> Any:
        outputs = tuple(compute(True))
        ctx.host, ctx.wanted = host, [k for k, x in enumerate(tensors) if x.requires_grad]
        host.call.check([host.positions[k] for k in ctx.wanted])
        save(ctx, (tensors, host.call.needed(outputs)))
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        return None, None, *ctx.host.gradients(grads, *restore(ctx), ctx.wanted)


def _staged(name: str, handle: str) -> HostCall:
    if handle not in _STAGED:
        raise LookupError(f"{name} is Python code, so a graph that calls it runs only where it was traced")
    return _STAGED[handle]


def _call(name: str, handle: str, tensors: list[Any]) -> list[Any]:
    return [torch.as_tensor(y) for y in _run(_staged(name, handle), tensors, False)]


def _call_without_data(name: str, handle: str, tensors: list[Any]) -> list[Any]:
    like = max(tensors, key=lambda x: x.is_cuda)
    return [
        like.new_empty(shape, dtype=dtype) for shape, dtype in _specs(_staged(name, handle), tensors, False)
    ]


def _call_with_autograd(name: str, handle: str, tensors: list[Any]) -> list[Any]:
    if is_transformed(tensors):
        raise TypeError(f"{name}: torch.func cannot transform a graph that holds it: transform its source")

    def compute(is_recorded: bool) -> Any:
        with torch_compat.below_autograd():
            return torch.ops.numbaops.call_python(name, handle, tensors)

    return list(_with_autograd(_staged(name, handle), tensors, compute))


_OPERATORS = torch.library.Library("numbaops", "FRAGMENT")
_OPERATORS.define(
    "call_python(str name, str handle, Tensor[] tensors) -> Tensor[]", tags=torch.Tag.pt2_compliant_tag
)
_OPERATORS.impl("call_python", _call, "CompositeExplicitAutograd")
_OPERATORS.impl("call_python", _call_with_autograd, "Autograd")
torch.library.register_fake("numbaops::call_python", _call_without_data, lib=_OPERATORS)
