"""Differentiation by chaining the ops' hand-derived backward kernels."""

from collections.abc import Callable
from typing import Any

from .._core.calls.records import OPS

__all__ = ["vjp"]


def vjp(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> tuple[Any, Callable[..., Any]]:
    """Call the op `f`, and give ``(result, pullback)``.

    ``pullback(grad, out=None)`` returns what the op's backward does, and reuses what the forward
    computed. It refers to the arguments and the result, so leave those unchanged until it has run.

    Examples
    --------
    >>> y, pullback = vjp(numbaops.softmax, np.zeros(2))
    >>> pullback(np.array([1.0, 0.0]))
    array([ 0.25, -0.25])
    """
    record = OPS.get(f)
    if record is None or record.backward is None:
        raise TypeError(f"vjp: f must be a differentiable op, not {f!r}")
    if record.saving is None:
        result = f(*args, **kwargs)
    else:
        result, kwargs["saved"] = record.saving.public(*args, **kwargs)
    kwargs.pop("out", None)
    backward = record.backward.public

    def pullback(grad: Any, out: Any = None) -> Any:
        return backward(grad, *args, out=out, **kwargs)

    return result, pullback
