"""Make a public op out of a formula, and its backward out of another."""

from collections.abc import Callable
from typing import Any

from ..._algorithms.elementwise import map_elements, mapped, mapped_backward
from ..._algorithms.elementwise.cpu import same_shape_kernel
from ..._dispatch.front import (
    Array,
    Floats,
    Out,
    backward_of,
    broadcast_shape,
    check_shape,
    gradient,
    op,
    result,
    several,
)
from ..._lang import Formula, formula


def _named(front: Any, model: Formula) -> Any:
    for attribute in "__module__", "__name__", "__qualname__", "__doc__":
        setattr(front, attribute, getattr(model, attribute))
    return front


def unary(body: Formula) -> Callable[..., Any]:
    """Make the op ``f(x)`` from its formula, whose docstring it takes."""
    function = formula(body)

    def front(x: Floats, *, out: Out = None) -> Array:
        return mapped(function, x, (), out)

    return op(_named(front, body), elementwise=True, kernel=same_shape_kernel(function))


def unary_backward(forward: Callable[..., Any]) -> Callable[[Formula], Callable[..., Any]]:
    """Make ``f_backward(grad, x)`` from its formula."""

    def define(body: Formula) -> Callable[..., Any]:
        function = formula(body)

        def front(grad: Floats, x: Floats, *, out: Out = None) -> Array:
            return mapped_backward(function, grad, x, (), out)

        return backward_of(forward, "x")(_named(front, body))

    return define


def binary(body: Formula) -> Callable[..., Any]:
    """Make the broadcasting op ``f(a, b)`` from its formula."""
    function = formula(body)

    def front(a: Floats, b: Floats, *, out: Out = None) -> Array:
        y = result(out, broadcast_shape(a.shape, b.shape, "a and b"), a)
        map_elements(function, y.shape, (a, b), (), (y,))
        return y

    return op(_named(front, body), elementwise=True, kernel=same_shape_kernel(function))


def binary_backward(forward: Callable[..., Any]) -> Callable[[Formula], Callable[..., Any]]:
    """Make ``f_backward(grad, a, b)`` from the formula of both gradients."""

    def define(body: Formula) -> Callable[..., Any]:
        function = formula(body)

        def front(grad: Floats, a: Floats, b: Floats, *, out: Out = None) -> tuple[Array, Array]:
            check_shape("grad", grad, broadcast_shape(a.shape, b.shape, "a and b"))
            out_a, out_b = several(out, 2)
            gradients = gradient(out_a, a), gradient(out_b, b)
            map_elements(function, grad.shape, (grad, a, b), (), gradients)
            return gradients

        return backward_of(forward, "a", "b", skips=True)(_named(front, body))

    return define
