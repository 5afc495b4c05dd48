"""For type checkers: the functions that the transforms return."""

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
