"""The record of an elementwise op, with its fronts, made from the expressions of its forward and backward."""

from collections.abc import Callable, Sequence
from types import GenericAlias
from typing import Any

from .._algorithms.elementwise import map_elements, map_same_shape
from .._algorithms.elementwise.cpu import same_shape_kernel
from .._lang.expressions import Expression, as_formula
from .._runtime.arrays import check_shape, gradient, result, several, upstream
from .._runtime.shapes import broadcast_shape
from . import symbols  # noqa: F401  (lets a formula call these ops)
from .kinds import Floats, Grads, Out
from .records import Op, add_backward, add_op

_TOOLS = broadcast_shape, check_shape, gradient, map_elements, map_same_shape, result, several, upstream


def define_forward(name: str, key: str, names: Sequence[str], defaults: Any, forward: Expression) -> Op:
    """The op ``name(*names, out=None)``, which broadcasts its arrays."""
    function, results = as_formula(forward, name), _numbered("_y", len(forward.outputs))
    outs = f"_several(out, {len(results)})" if len(results) > 1 else "(out,)"
    lines = [
        *_shape(names),
        f"_outs = {outs}",
        *(f"{y} = _result(_outs[{k}], _shape, {names[0]})" for k, y in enumerate(results)),
        *_mapping(len(names), names, results),
    ]
    front = _front(name, dict.fromkeys(names, Floats), defaults, lines, function, len(results))
    kernel = same_shape_kernel(function) if len(results) == 1 else None
    return add_op(front, key=key, elementwise=True, kernel=kernel, formula=forward)


def define_backward(record: Op, backward: Expression, name: str) -> None:
    """Give an op from `define_forward` its backward, which sums each gradient to its input's shape."""
    names = list(record.forward.arrays)
    count, results = backward.inputs - len(names), _numbered("_d", len(names))
    grads = _numbered("_g", count) if count > 1 else ["grad"]
    lines = _shape(names)
    if count > 1:
        lines.append(f"_grads = _several(grad, {count})")
        lines += [f"{g} = _upstream(_grads[{k}], _shape, {names[0]})" for k, g in enumerate(grads)]
    else:
        lines.append("_check_shape('grad', grad, _shape)")
    if len(names) > 1:
        lines.append(f"_outs = _several(out, {len(names)})")
        lines += [f"{d} = _gradient(_outs[{k}], {x})" for k, (d, x) in enumerate(zip(results, names))]
    else:
        lines.append(f"{results[0]} = _result(out, _shape, {names[0]})")
    lines += _mapping(len(names), [*grads, *names], results)
    kinds = {"grad": Grads if count > 1 else Floats} | dict.fromkeys(names, Floats)
    function = as_formula(backward, name)
    front = _front(name, kinds, record.forward.front.__defaults__, lines, function, len(names))
    kernel = same_shape_kernel(function) if count == len(names) == 1 else None

    def formula(grad: Any, *inputs: Any) -> Any:
        return backward(*(grad if count > 1 else [grad]), *inputs)

    add_backward(record, front, names, skips=len(names) > 1, kernel=kernel, formula=formula)
    record.derivative = backward


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{k}" for k in range(count)]


def _shape(names: Sequence[str]) -> list[str]:
    """The lines that find the shape that the arrays broadcast to."""
    shape = f"{names[0]}.shape"
    for k, name in enumerate(names[1:], 1):
        described = f"{names[0]} and {name}" if k == 1 else f"({', '.join(names[:k])}) and {name}"
        shape = f"_broadcast_shape({shape}, {name}.shape, {described!r})"
    return [f"_shape = {shape}"]


def _mapping(count: int, inputs: Sequence[str], results: Sequence[str]) -> list[str]:
    """The lines that run the formula and return. An op of one array needs no broadcasting kernels."""
    arrays = f"({', '.join(inputs)},), (), ({', '.join(results)},)"
    call = (
        f"_map_elements(_function, _shape, {arrays})"
        if count > 1
        else f"_map_same_shape(_function, {arrays})"
    )
    return [call, f"return {', '.join(results)}"]


def _front(
    name: str, kinds: dict[str, Any], defaults: Any, lines: list[str], function: Any, results: int
) -> Callable[..., Any]:
    """Numba compiles a front from its bytecode, so one with any number of arrays is written as source."""
    scope = {f"_{tool.__name__}": tool for tool in _TOOLS} | {"_function": function}
    exec("\n    ".join([f"def front({', '.join(kinds)}, *, out=None):", *lines]), scope)
    front: Any = scope["front"]
    front.__name__ = front.__qualname__ = name
    front.__module__, front.__defaults__ = __name__, defaults
    front.__annotations__ = kinds | {
        "out": Out,
        "return": GenericAlias(tuple, (Any,) * results) if results > 1 else Any,
    }
    return front
