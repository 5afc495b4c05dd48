"""The custom operator ``numbaops::call``, which stands for any public function in PyTorch's graphs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .._autodiff.rules import Arguments
from .._compiler.nested import map_leaves
from .._dispatch.function import Function
from .._dispatch.records import function_named
from .._graph.graph import Spec
from . import torch_compat
from .staging import arrays_in, flatten_call, infer, unflatten
from .torch_autograd import check_reverse_mode, named_tensors, needing_gradients, record
from .torch_func import is_transformed
from .torch_memory import TO_NUMPY, run


def stage(function: Function, arguments: Arguments) -> Any:
    """Make the call through the operator, so that a graph that PyTorch is tracing holds it.

    The operator has its own autograd kernel. So a graph keeps its gradients whether or not the
    tensors that it was traced with required any.
    """

    def pinned(x: Any) -> Any:
        return int(x) if isinstance(x, torch.SymInt) else float(x) if isinstance(x, torch.SymFloat) else x

    varying = [name for name in function.seeds if isinstance(arguments[name], torch.SymInt)]
    arguments = arguments | {name: torch.full((), arguments[name], dtype=torch.int64) for name in varying}
    layout, arrays = flatten_call(function, map_leaves(pinned, arguments))
    arrays = [x if isinstance(x, torch.Tensor) else torch.as_tensor(np.array(x)) for x in arrays]
    results_layout, _ = _infer(function.key, layout, arrays)
    return unflatten(results_layout, torch.ops.numbaops.call(function.key, layout, arrays))


def _infer(name: str, layout: str, arrays: Sequence[Any]) -> tuple[str, list[Spec]]:
    # int() pins a symbolic length, so a graph is compiled for each shape.
    specs = tuple(Spec(tuple(map(int, x.shape)), TO_NUMPY[x.dtype]) for x in arrays)
    return infer(name, layout, specs, any(x.is_cuda for x in arrays))


def _call(name: str, layout: str, arrays: list[Any]) -> list[Any]:
    results = run(function_named(name), unflatten(layout, arrays))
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
    function, arguments = function_named(name), unflatten(layout, arrays)
    tensors = named_tensors(arguments)
    if is_transformed(arrays):  # an exported graph comes here without passing `handle`
        raise TypeError(
            f"{function.name}: torch.func cannot transform a graph that holds it: transform its source"
        )
    check_reverse_mode(function.name, tensors)
    if wanted := needing_gradients(function, arguments, tensors):
        return arrays_in(record(function, arguments, wanted), *_infer(name, layout, arrays), name)
    with torch_compat.below_autograd():
        return torch.ops.numbaops.call(name, layout, arrays)


_OPERATORS = torch.library.Library("numbaops", "DEF")
# A call may upload a table or wait for a check, neither of which PyTorch could capture.
TAGS = torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe
_OPERATORS.define("call(str name, str arguments, Tensor[] arrays) -> Tensor[]", tags=TAGS)
_OPERATORS.impl("call", _call, "CompositeExplicitAutograd")
_OPERATORS.impl("call", _call_with_autograd, "Autograd")
torch.library.register_fake("numbaops::call", _call_without_data, lib=_OPERATORS)
