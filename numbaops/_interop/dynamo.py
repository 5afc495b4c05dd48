"""What `torch.compile` traces in place of a public function. Loaded when that first happens."""

import sys
from typing import Any

import torch

from .._autodiff import pairs
from .._autodiff.rules import rule_for
from .._dispatch.packed import PackedWeight
from .._dispatch.records import FUNCTIONS, HANDLES, function_named
from .._graph.evaluation import SIZED_BY_VALUES
from .._ops.elementwise import user
from . import pytorch, torch_compat  # noqa: F401  (the first defines the operator)
from .staging import options

torch_compat.require(compiler=True)

_EAGER = frozenset(name for name, f in FUNCTIONS.items() if rule_for(f).updates) | SIZED_BY_VALUES
_WITHOUT_GRADIENT = frozenset(name for name, f in FUNCTIONS.items() if not rule_for(f).gradients)
_PARAMETERS = {name: tuple(f.kinds) for name, f in FUNCTIONS.items()}
_OPTIONS = {name: tuple(options(f)) for name, f in FUNCTIONS.items()}


def _public(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call a public function by its name, a user's pair by its handle, or a user's op by its key."""
    function = (
        getattr(sys.modules["numbaops"], name, None) or HANDLES.get(name) or function_named(name).public
    )
    return function(*args, **kwargs)


_between_graphs = torch.compiler.disable(_public)


@torch.compiler.assume_constant_result  # so that it really runs, while Dynamo traces
def _leave_alone(name: str) -> bool:
    """Keep Dynamo out of a public function's own code, which it would trace after a break in the graph."""
    function: Any = (
        FUNCTIONS[name].public if name in FUNCTIONS else pairs.call if name in HANDLES else user.call
    )
    torch_compat.never_trace(function.__code__)
    return True


@torch.compiler.allow_in_graph
def in_graph(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """A call that Dynamo records whole. AOTAutograd then runs it on fake tensors, and finds the operator."""
    return _public(name, *args, **kwargs)


def _tensors(tree: Any) -> list[Any]:
    """`torch_memory.tensors_in`, in a form that Dynamo can trace when it meets a NumPy array."""
    if isinstance(tree, (tuple, list, dict)):
        return [x for item in (tree.values() if isinstance(tree, dict) else tree) for x in _tensors(item)]
    return [tree] if isinstance(tree, torch.Tensor) else []


def call(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Put the call in the graph, or break the graph and run it eagerly if it cannot be part of one."""
    if any(type(x) is PackedWeight for x in (*args, *kwargs.values())):  # Dynamo would make it a tensor
        _leave_alone(name)
        return _between_graphs(name, *args, **kwargs)
    tensors = _tensors((*args, *kwargs.values()))
    named = {**dict(zip(_PARAMETERS.get(name, ()), args)), **kwargs}
    # A graph holds its options as constants.
    varies = len(_tensors([named.get(key) for key in _OPTIONS.get(name, ())])) > 0
    # A graph's backward is traced whether or not it is needed, and these would raise in it.
    blocked = name in _WITHOUT_GRADIENT and torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
    if name in _EAGER or blocked or varies or not tensors or kwargs.get("out") is not None:
        _leave_alone(name)
        return _between_graphs(name, *args, **kwargs)
    return in_graph(name, *args, **kwargs)


@torch.compiler.assume_constant_result
def _key_of(handle: str, is_backward: bool) -> str:
    record = HANDLES[handle].record
    return str((record.backward if is_backward else record.forward).key)


def call_elementwise(op: Any, is_backward: bool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`call`, for a user's op."""
    return call(
        _key_of(op.handle, is_backward), args, {op.names.get(key, key): x for key, x in kwargs.items()}
    )
