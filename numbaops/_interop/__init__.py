"""The bridges to PyTorch and JAX. Each is imported when the first of its arrays arrives."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from .._autodiff import pairs
from .._autodiff.contraction import einsum
from .._autodiff.libraries import FRAMEWORKS
from .._autodiff.shapes import SHAPE_FUNCTIONS
from .._dispatch.convert import foreign_handler, register_foreign
from .._dispatch.records import FUNCTIONS
from .._dispatch.transfer import FRAMEWORK_MEMORY
from .._ops.elementwise import user
from .torch_compat import trace_as


def _is_tensor(cls: type) -> bool:
    return "torch" in sys.modules and issubclass(cls, sys.modules["torch"].Tensor)


def _is_jax_array(cls: type) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and issubclass(cls, (jax.Array, jax.core.Tracer))


def _register(recognises: Callable[[type], bool], module: str) -> None:
    bridge = functools.cache(lambda: importlib.import_module(f"{__name__}.{module}"))
    register_foreign(recognises, lambda function, arguments: bridge().handle(function, arguments))
    FRAMEWORKS.append((recognises, lambda: bridge().LIBRARY))


def _tensor_memory(x: Any) -> Any:
    return importlib.import_module(f"{__name__}.pytorch").constant_memory(x) if _is_tensor(type(x)) else x


def _for_dynamo(name: str) -> Callable[..., Any]:
    def traceable(*args: Any, **kwargs: Any) -> Any:
        from numbaops._interop import dynamo

        return dynamo.call(name, args, kwargs)

    return traceable


def _handler_for_dynamo(values: Any) -> Callable[..., Any]:
    """What Dynamo traces in place of `foreign_handler`, which it reaches in ``torch.compile(op)``."""
    return lambda function, arguments: _for_dynamo(function.key)(**arguments)


def _elementwise_for_dynamo(op: Any, is_backward: bool, args: Any, kwargs: Any) -> Any:
    from numbaops._interop import dynamo

    return dynamo.call_elementwise(op, is_backward, args, kwargs)


def _pair_for_dynamo(pair: Any, args: Any, kwargs: Any) -> Any:
    return _for_dynamo(pair.handle)(*args, **kwargs)


def install() -> None:
    """Connect the bridges, once all the ops exist."""
    _register(_is_tensor, "pytorch")
    _register(_is_jax_array, "xla")
    FRAMEWORK_MEMORY.append(_tensor_memory)
    for public in (*(function.public for function in FUNCTIONS.values()), *SHAPE_FUNCTIONS, einsum):
        trace_as(public, _for_dynamo(public.__name__))
    trace_as(foreign_handler, _handler_for_dynamo)
    trace_as(user.call, _elementwise_for_dynamo)
    trace_as(pairs.call, _pair_for_dynamo)
