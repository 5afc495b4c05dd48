"""What `torch.compile` traces in place of a public function. Only it imports this module."""

import sys
from typing import Any

import torch
from torch._dynamo.eval_frame import set_code_exec_strategy
from torch._dynamo.types import FrameAction, FrameExecStrategy

from .._autodiff.rules import rule_for
from .._dispatch.records import FUNCTIONS
from . import pytorch  # noqa: F401  (defines the operator)
from .staging import SIZED_BY_VALUES

_EAGER = frozenset(name for name, f in FUNCTIONS.items() if rule_for(f).updates) | SIZED_BY_VALUES
_WITHOUT_GRADIENT = frozenset(name for name, f in FUNCTIONS.items() if not rule_for(f).gradients)


def _public(name: str, *args: Any, **kwargs: Any) -> Any:
    return getattr(sys.modules["numbaops"], name)(*args, **kwargs)


_between_graphs = torch.compiler.disable(_public)


@torch.compiler.assume_constant_result  # so that it really runs, while Dynamo traces
def _leave_alone(name: str) -> bool:
    """After a break in the graph Dynamo calls the function itself, and would trace each frame under it."""
    strategy = FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)
    set_code_exec_strategy(FUNCTIONS[name].public.__code__, strategy)
    return True


@torch.compiler.allow_in_graph
def in_graph(name: str, *args: Any, **kwargs: Any) -> Any:
    """Dynamo does not look inside, and the next stage finds the operator by running it on fake tensors."""
    return _public(name, *args, **kwargs)


def call(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    tensors = [x for x in torch.utils._pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    # A graph's backward is traced whether or not it is needed, and these would raise in it.
    blocked = name in _WITHOUT_GRADIENT and torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
    if name in _EAGER or blocked or not tensors or kwargs.get("out") is not None:
        _leave_alone(name)
        return _between_graphs(name, *args, **kwargs)
    return in_graph(name, *args, **kwargs)
