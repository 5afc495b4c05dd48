"""Tensors in the public functions: shared memory, autograd, and one custom operator for graphs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .._autodiff.libraries import Library
from .._autodiff.rules import Arguments, Rule, rule_for
from .._compiler.nested import leaves, map_leaves
from .._dispatch.function import Function
from .._dispatch.records import FUNCTIONS
from .._runtime.arrays import Shape
from .staging import Spec, arrays_in, flatten_call, infer, is_array, obstacle, on_stream, seeds, unflatten

_DTYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64"
_TO_NUMPY = {getattr(torch, name): np.dtype(name) for name in _DTYPES.split()}
_REAL = torch.Tensor, torch.nn.Parameter


def handle(function: Function, arguments: Arguments) -> Any:
    """Take over a call that holds a tensor."""
    rule = rule_for(function)
    tensors = {name: _tensors(arguments[name]) for name in function.arrays}
    for name, group in tensors.items():
        for x in group:
            if x.dtype not in _TO_NUMPY or x.layout is not torch.strided:
                found = f"dtype {x.dtype}" if x.layout is torch.strided else f"layout {x.layout}"
                raise TypeError(f"{function.name}: {name} has {found}, which is not supported")
    if torch.is_grad_enabled() and not rule.updates:
        if wanted := {name: x for name in rule.data for x in tensors[name] if x.requires_grad}:
            if rule.writes(arguments):
                raise TypeError(f"{function.name}: out cannot be used when an input requires grad")
            kept: list[Any] = []
            result = _Differentiable.apply(rule, arguments, tuple(wanted), kept, *wanted.values())
            return (result, kept[0]) if function.keeps else result
    plain = all(type(x) in _REAL and not x.is_meta for group in tensors.values() for x in group)
    if (plain and not torch._C._len_torch_dispatch_stack()) or obstacle(function, arguments):
        return _run(function, arguments)
    return _stage(function, arguments)


def _stage(function: Function, arguments: Arguments) -> Any:
    """Add the call to the graph that PyTorch is tracing."""

    def pinned(x: Any) -> Any:
        return int(x) if isinstance(x, torch.SymInt) else float(x) if isinstance(x, torch.SymFloat) else x

    varying = [name for name in seeds(function) if isinstance(arguments[name], torch.SymInt)]
    arguments = arguments | {name: torch.full((), arguments[name], dtype=torch.int64) for name in varying}
    layout, arrays = flatten_call(function, map_leaves(pinned, arguments))
    arrays = [x if isinstance(x, torch.Tensor) else torch.as_tensor(np.array(x)) for x in arrays]
    results_layout, _ = _infer(function.name, layout, arrays)
    with torch.no_grad():
        return unflatten(results_layout, torch.ops.numbaops.call(function.name, layout, arrays))


def _tensors(tree: Any) -> list[Any]:
    if isinstance(tree, torch.Tensor):
        return [tree]
    return [x for x in leaves(tree) if isinstance(x, torch.Tensor)] if isinstance(tree, tuple | list) else []


def _shared(x: Any) -> Any:
    """The memory of a tensor, as an array that the kernels take."""
    if not isinstance(x, torch.Tensor):
        return x
    if x.is_cuda:
        return on_stream(x.detach(), torch.cuda.current_stream(x.device).cuda_stream)
    return x.detach().resolve_neg().numpy()


def _as_tensor(x: Any, device: Any) -> Any:
    if isinstance(x, np.ndarray | np.generic):
        return torch.from_numpy(np.asarray(x))
    return torch.as_tensor(x, device=device) if is_array(x) else x


def _run(function: Function, arguments: Arguments) -> Any:
    """Call the kernels on the tensors' own memory."""
    shared = {name: map_leaves(_shared, x) for name, x in arguments.items()}
    results = function.public(**shared)
    # An array that comes back twice, or that is `out`, is one tensor: so autograd sees a later write to it.
    known: dict[int, Any] = {}
    gpu = next((x.device for x in _tensors(list(arguments.values())) if x.is_cuda), "cuda")
    for name in rule_for(function).writes(arguments):
        known.update(zip(map(id, leaves(shared[name])), leaves(arguments[name])))
        torch.autograd.graph.increment_version(_tensors(arguments[name]))
    return map_leaves(
        lambda y: known[id(y)] if id(y) in known else known.setdefault(id(y), _as_tensor(y, gpu)), results
    )


_HELD = object()


class _Differentiable(torch.autograd.Function):
    """Any public function, differentiated by its `Rule` with respect to the arguments named `wanted`."""

    @staticmethod
    def forward(ctx: Any, rule: Rule, arguments: Arguments, wanted: Any, kept: list[Any], *_: Any) -> Any:
        result, saved = rule.forward(arguments)
        kept.append(saved)
        ctx.save_for_backward(*_tensors((arguments, saved)))
        ctx.held = map_leaves(lambda x: _HELD if isinstance(x, torch.Tensor) else x, (arguments, saved))
        ctx.rule, ctx.wanted, ctx.several = rule, wanted, type(result) is tuple
        ctx.set_materialize_grads(False)
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        gradients: dict[str, Any] = {}
        if any(grad is not None for grad in grads):
            ctx.rule.check(ctx.wanted)
            tensors = iter(ctx.saved_tensors)
            arguments, saved = map_leaves(lambda x: next(tensors) if x is _HELD else x, ctx.held)
            found = ctx.rule.backward(grads if ctx.several else grads[0], arguments, saved, ctx.wanted)
            gradients = dict(zip(ctx.rule.gradients, found))
        return None, None, None, None, *map(gradients.get, ctx.wanted)


def _infer(name: str, layout: str, arrays: Sequence[Any]) -> tuple[str, list[Spec]]:
    # int() pins a symbolic length, so a graph is compiled for each shape.
    specs = tuple(Spec(tuple(map(int, x.shape)), _TO_NUMPY[x.dtype]) for x in arrays)
    return infer(name, layout, specs, any(x.is_cuda for x in arrays))


def _call(name: str, layout: str, arrays: list[Any]) -> list[Any]:
    results = _run(FUNCTIONS[name], unflatten(layout, arrays))
    taken = [x.untyped_storage() for x in arrays]
    outputs = []
    for y in arrays_in(results, *_infer(name, layout, arrays), name):
        start = y.data_ptr()  # an operator's results may share no memory, as saved arrays sometimes do
        overlaps = any(start - s.nbytes() < s.data_ptr() < start + y.nbytes for s in taken)
        outputs.append(y.clone(memory_format=torch.contiguous_format) if overlaps else y.contiguous())
        taken.append(outputs[-1].untyped_storage())
    return outputs


def _call_without_data(name: str, layout: str, arrays: list[Any]) -> list[Any]:
    like = max(arrays, key=lambda x: x.is_cuda)
    specs = _infer(name, layout, arrays)[1]
    return [like.new_empty(shape, dtype=getattr(torch, dtype.name)) for shape, dtype in specs]


def _call_with_autograd(name: str, layout: str, arrays: list[Any]) -> list[Any]:
    if torch.is_grad_enabled() and any(x.requires_grad for x in arrays):
        results = handle(FUNCTIONS[name], unflatten(layout, arrays))
        return arrays_in(results, *_infer(name, layout, arrays), name)
    with torch._C._AutoDispatchBelowAutograd():
        return torch.ops.numbaops.call(name, layout, arrays)


_OPERATORS = torch.library.Library("numbaops", "DEF")
_OPERATORS.define(
    "call(str name, str arguments, Tensor[] arrays) -> Tensor[]", tags=torch.Tag.pt2_compliant_tag
)
_OPERATORS.impl("call", _call, "CompositeExplicitAutograd")
_OPERATORS.impl("call", _call_with_autograd, "Autograd")
torch.library.register_fake("numbaops::call", _call_without_data, lib=_OPERATORS)


class _Torch(Library):
    xp = torch

    def is_floating(self, x: Any) -> bool:
        return bool(x.is_floating_point())

    def full(self, shape: Shape, value: float, like: Any) -> Any:
        return like.new_full(shape, value)

    def upload(self, host: np.ndarray, like: Any) -> Any:
        return torch.as_tensor(host, device=like.device)

    def astype(self, x: Any, dtype: Any) -> Any:
        return x.to(dtype)

    def duplicate(self, x: Any) -> Any:
        return x.clone()

    def detach(self, x: Any) -> Any:
        return x.detach()

    def transpose(self, x: Any, axes: tuple[int, ...]) -> Any:
        return x.permute(axes)

    def concatenate(self, arrays: Sequence[Any], axis: int) -> Any:
        return torch.cat([torch.as_tensor(x) for x in arrays], axis)


LIBRARY = _Torch()
