"""The functions that the transforms return."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

Tree = TypeVar("Tree")
"""An array, or nested lists, tuples and dicts of arrays. Its gradient has the same form."""

Result_co = TypeVar("Result_co", covariant=True)


class Gradient(Protocol):
    def __call__(self, x: Tree, /, *args: Any, **kwargs: Any) -> Tree: ...


class GradientAndAux(Protocol):
    def __call__(self, x: Tree, /, *args: Any, **kwargs: Any) -> tuple[Tree, Any]: ...


class ValueAndGradient(Protocol[Result_co]):
    def __call__(self, x: Tree, /, *args: Any, **kwargs: Any) -> tuple[Result_co, Tree]: ...


class Transformed(functools.partial[Any]):
    """``Transformed(run, f, *options)(*args)`` is ``run(f, *options, *args)``. It pickles if `f` does."""

    def __new__(cls, run: Callable[..., Any], f: Any, /, *options: Any) -> "Transformed":
        if not callable(f):
            raise TypeError(f"{run.__name__.strip('_')}: f must be a function, not {f!r}")
        return functools.update_wrapper(super().__new__(cls, run, f, *options), f, updated=())  # type: ignore[return-value]

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        return name_of(self, self.args[0]) or (Transformed, (self.func, *self.args))

    def __repr__(self) -> str:
        return f"<{self.func.__name__.strip('_')} of {getattr(self, '__name__', self.args[0])}>"


def name_of(wrapper: Any, f: Any) -> str:
    """The name that pickle finds `wrapper` by, if it has replaced its function `f` under that name."""
    name = getattr(wrapper, "__qualname__", "")
    found = functools.reduce(
        lambda owner, part: getattr(owner, part, None), name.split("."), inspect.getmodule(f)
    )
    return name if found is wrapper else ""
