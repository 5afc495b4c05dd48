"""The bridge to PyTorch: a call that holds a tensor runs at once, joins autograd, or enters a graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .._autodiff.libraries import Key, Library
from .._autodiff.rules import Arguments, rule_for
from .._compiler.errors import fail
from .._compiler.nested import leaves, map_leaves
from .._dispatch.function import Function
from .._runtime.arrays import Shape
from . import torch_compat, torch_func
from .staging import obstacle, options, stack_sequences, traced_option
from .torch_autograd import Named, check_reverse_mode, is_dual, named_tensors, needing_gradients, record
from .torch_memory import TO_NUMPY, run, shared, tensors_in
from .torch_operator import stage
from .torch_pairs import call_python

torch_compat.require()

_PLAIN = torch.Tensor, torch.nn.Parameter


def handle(function: Function, arguments: Arguments) -> Any:
    """Take over a call that holds a tensor."""
    tensors = named_tensors(arguments)
    if torch.bfloat16 not in TO_NUMPY and any(x.dtype is torch.bfloat16 for _, x in tensors):
        return _through_float32(function, arguments, tensors)
    _check_storage(function, tensors)
    if not (is_transformed := torch_func.is_transformed([x for _, x in tensors])):
        check_reverse_mode(function.name, tensors)
    if stacked := stack_sequences(function, arguments, torch.Tensor, _stack):
        return handle(function, arguments | stacked)
    if is_transformed:
        return torch_func.call_op(function, arguments)
    wanted = needing_gradients(function, arguments, tensors)
    if _needs_operator(function, arguments, tensors):
        return stage(function, arguments)
    return record(function, arguments, wanted) if wanted else run(function, arguments)


def _through_float32(function: Function, arguments: Arguments, tensors: Named) -> Any:
    """A call with bfloat16 tensors, where NumPy has no such dtype."""

    def converted(tree: Any, old: Any, new: Any) -> Any:
        return map_leaves(lambda x: x.to(new) if isinstance(x, torch.Tensor) and x.dtype is old else x, tree)

    if written := rule_for(function).writes(arguments):
        raise TypeError(
            f"{function.name}: writing to {written[0]} in bfloat16 needs ml_dtypes: pip install it"
        )
    results = handle(function, converted(arguments, torch.bfloat16, torch.float32))
    if any(x.is_floating_point() and x.dtype is not torch.bfloat16 for name, x in tensors if name != "saved"):
        return results
    narrow = converted(results[0] if function.keeps else results, torch.float32, torch.bfloat16)
    return (narrow, results[1]) if function.keeps else narrow


def _check_storage(function: Function, tensors: Named) -> None:
    for name, x in tensors:
        if x.dtype not in TO_NUMPY or x.layout is not torch.strided:
            found = f"dtype {x.dtype}" if x.layout is torch.strided else f"layout {x.layout}"
            raise TypeError(f"{function.name}: {name} has {found}, which is not supported")


def _needs_operator(function: Function, arguments: Arguments, tensors: Named) -> bool:
    """Whether PyTorch must see the call as an operator. Raises if a graph would silently miss a part."""
    tracing = torch_compat.is_tracing()
    plain = all(type(x) in _PLAIN and not x.is_meta for _, x in tensors)
    if plain and not tracing and not torch_compat.has_dispatch_mode():
        return False
    reason = obstacle(function, arguments)
    as_options = [name for name, _ in tensors if name in options(function)]
    if tracing or any(x.is_meta for _, x in tensors):
        if reason:
            raise TypeError(
                f"{function.name}: {reason}, so PyTorch cannot trace it: call it outside the traced code"
            )
        if as_options:
            raise traced_option(function, as_options[0])
    return not reason and not as_options


def _stack(sequence: Any) -> Any:
    """Nested sequences of tensors and NumPy arrays as one tensor, with the dtype that NumPy would give."""
    dtypes = {TO_NUMPY[x.dtype] if isinstance(x, torch.Tensor) else x.dtype for x in leaves(sequence)}
    dtype, device = getattr(torch, np.result_type(*dtypes).name), tensors_in(sequence)[0].device

    def stacked(x: Any) -> Any:
        if isinstance(x, tuple | list) and tensors_in(x):
            return torch.stack([stacked(item) for item in x])
        return (x if isinstance(x, torch.Tensor) else torch.as_tensor(np.array(x))).to(device, dtype)

    return stacked(sequence)


def constant_memory(x: Any) -> Any:
    if not LIBRARY.is_constant(x):
        fail(
            TypeError,
            "the tensor is being differentiated, but the result would have no gradient: detach() it",
        )
    return shared(x)


class _Torch(Library):
    xp = torch

    def is_floating(self, x: Any) -> bool:
        return bool(x.is_floating_point())

    def full(self, shape: Shape, value: float, like: Any) -> Any:
        return like.new_full(shape, value)

    def upload(self, host: np.ndarray, like: Any) -> Any:
        return torch.as_tensor(host, device=like.device)

    def astype(self, x: Any, dtype: Any) -> Any:
        return x.to(dtype if isinstance(dtype, torch.dtype) else getattr(torch, np.dtype(dtype).name))

    def duplicate(self, x: Any) -> Any:
        return x.clone()

    def detach(self, x: Any) -> Any:
        return x.detach()

    def is_constant(self, x: Any) -> bool:
        differentiated = (x.requires_grad and torch.is_grad_enabled()) or is_dual(x)
        return not (differentiated or torch_compat.is_wrapped(x) or torch_compat.is_tracing())

    def overwrite(self, x: Any, key: Key, values: Any) -> Any:
        device = tensors_in((x, values))[0].device
        return super().overwrite(
            torch.as_tensor(x, device=device), key, torch.as_tensor(values, device=device)
        )

    def call_python(self, call: Any, values: Sequence[Any]) -> tuple[Any, ...]:
        if torch_func.is_transformed(tensors_in(list(values))):
            return torch_func.call_transformed(call, values)
        return call_python(call, values)

    def transpose(self, x: Any, axes: tuple[int, ...]) -> Any:
        return x.permute(axes)

    def concatenate(self, arrays: Sequence[Any], axis: int) -> Any:
        return torch.cat([torch.as_tensor(x) for x in arrays], axis)


LIBRARY = _Torch()
