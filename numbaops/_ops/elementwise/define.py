"""Make an op's record out of a formula, for our ops and users' alike."""

import inspect
import threading
from collections.abc import Callable
from typing import Any

from ..._compiler.cache import digest
from ..._dispatch.elementwise import define_backward, define_forward
from ..._dispatch.records import OPS, Op, user_op
from ..._lang import Expression, Formula, backward_expression, to_data, trace, with_gradient

_defining = threading.Lock()


def builtin(body: Formula) -> Callable[..., Any]:
    """Make one of the package's own ops, which takes the docstring of its formula."""
    names = list(inspect.signature(body).parameters)
    record = define_forward(body.__name__, body.__name__, names, None, trace(body, len(names)))
    record.forward.public.__doc__ = body.__doc__
    return record.forward.public


def builtin_backward(forward: Callable[..., Any]) -> Callable[[Formula], Callable[..., Any]]:
    """Give a `builtin` op the backward with this formula."""

    def define(body: Formula) -> Callable[..., Any]:
        record: Any = OPS[forward]
        define_backward(record, trace(body, 1 + len(record.forward.arrays)), body.__name__)
        record.backward.public.__doc__ = body.__doc__
        return record.backward.public

    return define


def derived_op(name: str, names: list[str], defaults: Any, forward: Expression, backward: Any = None) -> Op:
    """The record of an op that is known by its expressions. Without a `backward`, one is derived.

    Its key is the same on every machine, since an exported PyTorch graph holds it.
    """
    key = f"{name}@{digest(names, defaults, to_data(forward), backward and to_data(backward))}"
    with _defining:
        if (record := user_op(key)) is None:
            inlined = forward if backward is None else with_gradient(forward, backward)
            derivative = backward or backward_expression(forward)
            record = define_forward(name, key, names, defaults, inlined)
            define_backward(record, derivative, f"{name}_backward")
    return record
