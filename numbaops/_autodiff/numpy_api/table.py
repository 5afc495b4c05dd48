"""The table from NumPy's functions to ours."""

from collections.abc import Callable
from typing import Any

from ..mutable import Mutable

Method = Callable[..., Any]

FUNCTIONS: dict[Any, Method] = {}
"""Each takes the function's arguments, but for ``out``. Without a parameter ``dtype``, that converts."""

CREATORS: dict[Any, Method] = {}
"""The functions that reach a traced array through ``like=``. Each takes that array first."""


class Unsupported(Exception):
    """An option that has no derivative here, such as ``method='hazen'``."""


def views(*functions: Any) -> Callable[[Method], Method]:
    """Register what runs for `functions`. Its result shares memory with an argument where NumPy's does."""

    def register(method: Method) -> Method:
        if method.__qualname__.rpartition(".")[2].startswith(("_", "<")) or "<locals>" in method.__qualname__:
            method.__qualname__ = functions[0].__name__  # Python names it in an error about its arguments
        FUNCTIONS.update(dict.fromkeys(functions, method))
        return method

    return register


def implements(*functions: Any) -> Callable[[Method], Method]:
    """`views` for functions whose result is a new array, whatever views were taken on the way."""

    def register(method: Method) -> Method:
        def call(*args: Any, **kwargs: Any) -> Any:
            y = method(*args, **kwargs)
            if isinstance(y, Mutable) and (y.window is not None or any(y is x for x in args)):
                return y.kind(y.read(), not y.shape)
            return y

        vars(call)["__wrapped__"] = views(*functions)(method)
        FUNCTIONS.update(dict.fromkeys(functions, call))
        return method

    return register
