"""An expression as plain tuples and strings, for pickles. The primitives' names are part of that format."""

from typing import Any

from ..maths.gamma import Polygamma
from .derivatives import ROUTING, SCALING, WithGradient
from .graph import COMPARISONS, LOGIC, Constant, Expression

_BY_NAME = {primitive.__name__: primitive for primitive in (*SCALING, *ROUTING, *COMPARISONS, *LOGIC)}


def to_data(expression: Expression) -> tuple[Any, ...]:
    def described(primitive: Any) -> tuple[Any, ...]:
        if type(primitive) is Constant:
            return "constant", primitive.text, primitive.dtype
        if type(primitive) is WithGradient:
            return "with_gradient", to_data(primitive.backward), primitive.result
        if type(primitive) is Polygamma:
            return "polygamma", primitive.order
        return (primitive.__name__,)

    instructions = [(described(primitive), operands) for primitive, operands in expression.instructions]
    return expression.inputs, instructions, expression.outputs


def from_data(data: tuple[Any, ...]) -> Expression:
    def primitive(name: str, *details: Any) -> Any:
        if name == "with_gradient":
            return WithGradient(from_data(details[0]), details[1])
        if name == "polygamma":
            return Polygamma(*details)
        return Constant(*details) if name == "constant" else _BY_NAME[name]

    inputs, instructions, outputs = data
    return Expression(inputs, tuple((primitive(*what), operands) for what, operands in instructions), outputs)
