"""All of PyTorch's private API that the package uses. No other module reaches into it.

A release of PyTorch that lacks a part of it is refused here, with a message that says what to install.
Names are looked up on demand: importing this module must not import PyTorch, and an eager call must not
import its compiler, which takes seconds.
"""

import functools
import pkgutil
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

NEWEST_TESTED = "2.14"

_EAGER = {
    "below_autograd": "torch._C:_AutoDispatchBelowAutograd",
    "count_modes": "torch._C:_len_torch_dispatch_stack",
    "find_mode": "torch._C:_get_dispatch_mode",
    "fake_mode": "torch._C:_TorchDispatchModeKey.FAKE",
    "proxy_mode": "torch._C:_TorchDispatchModeKey.PROXY",
    "interpreters": "torch._C:_functorch.get_interpreter_stack",
    "interpreter_key": "torch._C:_functorch.CInterpreter.key",
    "is_wrapped": "torch._C:_functorch.is_functorch_wrapped_tensor",
    "is_legacy_batched": "torch._C:_functorch.is_legacy_batchedtensor",
    "base": "torch:Tensor._base",
}
_COMPILER = {
    "set_strategy": "torch._dynamo.eval_frame:set_code_exec_strategy",
    "strategy": "torch._dynamo.types:FrameExecStrategy",
    "skip": "torch._dynamo.types:FrameAction.SKIP",
}


@functools.cache
def _private(name: str) -> Any:
    try:
        return pkgutil.resolve_name((_EAGER | _COMPILER)[name])
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"numbaops does not support PyTorch {sys.modules['torch'].__version__} ({error}): "
            f"upgrade numbaops, or pip install 'torch=={NEWEST_TESTED}.*'"
        ) from error


def require(compiler: bool = False) -> None:
    """Raise unless PyTorch has all that the bridge needs, or all that it needs for `torch.compile`."""
    for name in _COMPILER if compiler else _EAGER:
        _private(name)


def below_autograd() -> Any:
    """A context in which calling an operator skips its autograd kernel."""
    return _private("below_autograd")()


def has_dispatch_mode() -> bool:
    """Whether a ``TorchDispatchMode`` is active, which expects to see each operator."""
    return bool(_private("count_modes")())


def has_tracing_mode() -> bool:
    """Whether one of the modes is active with which export, compile and ``make_fx`` record a graph."""
    return any(_private("find_mode")(_private(key)) is not None for key in ("fake_mode", "proxy_mode"))


def transforms() -> list[str]:
    """The active transforms of ``torch.func``: each is "grad", "jvp", "vmap" or "functionalize"."""
    return [_private("interpreter_key")(level).name.lower() for level in _private("interpreters")() or ()]


def is_tracing() -> bool:
    """Whether PyTorch is recording a graph, or rewriting the operators that it sees."""
    return sys.modules["torch"].jit.is_tracing() or "functionalize" in transforms() or has_tracing_mode()


def is_wrapped(tensor: Any) -> bool:
    """Whether a transform of ``torch.func`` has wrapped `tensor`, which then has no memory of its own."""
    return bool(_private("is_wrapped")(tensor))


def is_batched_gradient(tensor: Any) -> bool:
    """Whether `tensor` is a batch from autograd's ``is_grads_batched=True`` or ``vectorize=True``."""
    return bool(_private("is_legacy_batched")(tensor))


def base_of(tensor: Any) -> Any:
    """The tensor that `tensor` is a view of, or itself."""
    return tensor if tensor._base is None else tensor._base


def never_trace(code: CodeType) -> None:
    """Make `torch.compile` run `code`, and all that it calls, as plain Python."""
    _private("set_strategy")(code, _private("strategy")(_private("skip"), _private("skip")))


def trace_as(function: Callable[..., Any], substitute: Callable[..., Any]) -> None:
    """Make `torch.compile` trace `substitute` wherever `function` is called.

    Unlike PyTorch's decorators, this attribute can be set before PyTorch is imported.
    """
    vars(function)["_torchdynamo_inline"] = substitute
