"""The derivative of every primitive, and the backward of an expression.

The table is closed: each rule is written in primitives that have rules, so derivatives go on.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import maths
from ..maths import exp, sigmoid, sigmoid_slope, sqrt
from ..primitives import copysign, floor, larger, rint, select, smaller
from ..tracing import formula
from . import primitives
from .graph import BOOL, Expression, Primitive, Symbol, capture

Gradients = tuple[Any, ...]
"""One for each operand. None means zero."""


def power_gradients(grad: Any, a: Any, b: Any) -> Gradients:
    by_base = b * maths.power(a, b - 1)
    by_exponent = select((a == 0) & (b >= 0), 0.0, maths.power(a, b) * maths.log(a))
    return grad * select((b == 0) & (by_base != by_base), 0.0, by_base), grad * by_exponent


def maximum_gradients(grad: Any, a: Any, b: Any) -> Gradients:
    share = select(a == b, 0.5 * grad, grad)
    return select(a < b, 0.0, share), select(b < a, 0.0, share)


def logaddexp_gradients(grad: Any, a: Any, b: Any) -> Gradients:
    gap = select((a == b) & (abs(a) == math.inf), 0.0, a - b)
    grad = select((a == -math.inf) & (b == -math.inf), 0.0, grad)
    return grad * sigmoid(gap), grad * sigmoid(-gap)


@formula
def unless_zero(grad: Any, product: Any) -> Any:
    """`product`, which is a multiple of `grad`. It is 0 where `grad` is, even if the factor is not finite."""
    return select(grad == 0, 0.0, product)


def _routed(condition: Any, grad: Any) -> Gradients:
    return select(condition, grad, 0.0), select(condition, 0.0, grad)


def _gate_curvature(x: Any, u: Any, du: Any, ddu: Any) -> Any:
    """The second derivative of ``x sigmoid(u)``."""
    bell = sigmoid_slope(u)
    return select(bell == 0, 0.0, bell * (2 * du + x * (ddu - du * du * maths.tanh(0.5 * u))))


def _gelu_tanh_curvature(x: Any) -> Any:
    linear = math.sqrt(8 / math.pi)
    cubic = 0.044715 * linear
    return _gate_curvature(x, x * (linear + cubic * x * x), linear + 3 * cubic * x * x, 6 * cubic * x)


def _gelu_curvature(x: Any) -> Any:
    density = exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    return select(density == 0, 0.0, density * (2 - x * x))


SLOPES: dict[Primitive, Callable[[Any], Any]] = {
    operator.abs: maths.sign,
    sqrt: lambda x: 0.5 / sqrt(x),
    maths.rsqrt: maths.rsqrt_slope,
    maths.rsqrt_slope: lambda x: -1.5 * maths.rsqrt_slope(x) / x,
    exp: exp,
    maths.expm1: exp,
    maths.log: lambda x: 1 / x,
    maths.log2: lambda x: math.log2(math.e) / x,
    maths.log1p: maths.log1p_slope,
    maths.log1p_slope: lambda x: -(maths.log1p_slope(x) ** 2),
    maths.sin: maths.cos,
    maths.cos: lambda x: -maths.sin(x),
    primitives.arcsin: lambda x: maths.rsqrt((1 - x) * (1 + x)),
    primitives.arccos: lambda x: -maths.rsqrt((1 - x) * (1 + x)),
    primitives.arctan: lambda x: 1 / (1 + x * x),
    maths.tanh: maths.slope_beside_tanh,
    maths.slope_beside_tanh: lambda x: -2 * maths.tanh(x) * maths.slope_beside_tanh(x),
    maths.tanh_slope: lambda x: -2 * maths.tanh(x) * maths.tanh_slope(x),
    maths.arctanh: maths.arctanh_slope,
    maths.arctanh_slope: lambda x: 2 * x * maths.arctanh_slope(x) ** 2,
    maths.erf: maths.erf_slope,
    maths.erfc: lambda x: -maths.erf_slope(x),
    maths.erf_slope: lambda x: -2 * x * maths.erf_slope(x),
    sigmoid: sigmoid_slope,
    sigmoid_slope: lambda x: -sigmoid_slope(x) * maths.tanh(0.5 * x),
    maths.softplus: maths.sigmoid_beside_softplus,
    maths.sigmoid_beside_softplus: sigmoid_slope,
    maths.softplus_slope: sigmoid_slope,
    maths.log_sigmoid: maths.log_sigmoid_slope,
    maths.log_sigmoid_slope: lambda x: -sigmoid_slope(x),
    maths.silu: maths.silu_slope,
    maths.silu_slope: lambda x: _gate_curvature(x, x, 1.0, 0.0),
    maths.gelu: maths.gelu_slope,
    maths.gelu_slope: _gelu_curvature,
    maths.gelu_tanh: maths.gelu_tanh_slope,
    maths.gelu_tanh_slope: _gelu_tanh_curvature,
}
"""For the primitives of one operand."""

SCALING: dict[Primitive, Callable[..., Gradients]] = {
    **{f: lambda grad, x, slope=slope: (grad * slope(x),) for f, slope in SLOPES.items()},
    operator.mul: lambda grad, a, b: (grad * b, grad * a),
    operator.truediv: lambda grad, a, b: (grad / b, -(grad / b) * (a / b)),
    maths.power: power_gradients,
    maths.logaddexp: logaddexp_gradients,
    maths.leaky_relu: lambda grad, x, slope: (select(x > 0, grad, grad * slope), grad * smaller(0.0, x)),
    maths.elu: lambda grad, x, a: (grad * maths.elu_slope(x, a), grad * maths.expm1(smaller(0.0, x))),
    maths.elu_slope: lambda grad, x, a: (
        select(x > 0, 0.0, grad * a * exp(x)),
        select(x > 0, 0.0, grad * exp(x)),
    ),
    primitives.arctan2: lambda grad, y, x: (grad * x / (x * x + y * y), -grad * y / (x * x + y * y)),
    primitives.fmod: lambda grad, a, b: (grad, -grad * rint((a - primitives.fmod(a, b)) / b)),
    primitives.remainder: lambda grad, a, b: (grad, -grad * primitives.floor_divide(a, b)),
    copysign: lambda grad, a, b: (grad * maths.sign(a) * copysign(1.0, b), None),
}
"""The rules that multiply the gradient by something, which may be infinite or NaN."""

ROUTING: dict[Primitive, Callable[..., Gradients]] = {
    operator.add: lambda grad, a, b: (grad, grad),
    operator.sub: lambda grad, a, b: (grad, -grad),
    operator.neg: lambda grad, x: (-grad,),
    select: lambda grad, condition, a, b: (None, *_routed(condition, grad)),
    unless_zero: lambda grad, factor, product: (
        None,
        select((factor == 0) & (product != product), 0.0, grad),
    ),
    larger: lambda grad, a, b: _routed(a > b, grad),
    smaller: lambda grad, a, b: _routed(a < b, grad),
    maths.relu: lambda grad, x: (select(x <= 0, 0.0, grad),),
    maths.maximum: maximum_gradients,
    maths.minimum: lambda grad, a, b: maximum_gradients(grad, b, a),
    **dict.fromkeys([maths.sign, floor, rint, primitives.floor_divide], lambda grad, *operands: ()),
}
"""The rules that only pass it on."""


@dataclass(frozen=True)
class WithGradient:
    """Its first operand, which is one result of an op, with the op's inputs as the other operands.

    The gradient bypasses the result: it reaches the inputs through the op's hand-derived `backward`.
    """

    backward: Expression
    result: int

    def __call__(self, y: Any, *inputs: Any) -> Any:
        return Symbol(y.dtype, self, (y, *inputs)) if isinstance(y, Symbol) else y

    def gradients(self, grad: Symbol, y: Symbol, *inputs: Symbol) -> Gradients:
        count = self.backward.inputs - len(inputs)
        grads = [grad if k == self.result else Symbol.constant(0) for k in range(count)]
        return None, *self.backward(*grads, *inputs)


def with_gradient(forward: Expression, backward: Expression) -> Expression:
    """`forward`, which is differentiated by `backward` wherever it is inlined."""
    inputs = [Symbol() for _ in range(forward.inputs)]
    return capture(inputs, [WithGradient(backward, k)(y, *inputs) for k, y in enumerate(forward(*inputs))])


def _gradients(y: Symbol, grad: Symbol) -> Gradients:
    if y.primitive in ROUTING:
        return ROUTING[y.primitive](grad, *y.operands)
    rule = y.primitive.gradients if type(y.primitive) is WithGradient else SCALING[y.primitive]
    # In a branch that is not taken, the slope may be infinite or NaN.
    return tuple(g if g is None else unless_zero(grad, g) for g in rule(grad, *y.operands))


def _backward(outputs: Sequence[Symbol], grads: Sequence[Symbol], inputs: Sequence[Symbol]) -> list[Symbol]:
    """The gradient of each of `inputs`, given those of `outputs`."""
    totals: dict[int, Symbol] = {}
    pending: dict[int, Symbol] = {}

    def add(x: Symbol, grad: Symbol | None) -> None:
        if grad is not None and x.dtype != BOOL:
            totals[x.order] = totals[x.order] + grad if x.order in totals else grad
            if x.operands:
                pending[x.order] = x

    for y, grad in zip(outputs, grads):
        add(y, grad)
    while pending:
        y = pending.pop(max(pending))
        for x, gradient in zip(y.operands, _gradients(y, totals.pop(y.order))):
            add(x, gradient)
    return [totals.get(x.order, Symbol.constant(0)) for x in inputs]


def backward_expression(forward: Expression) -> Expression:
    """The expression from the outputs' gradients, and then the inputs, to the inputs' gradients."""
    grads, inputs = [Symbol() for _ in forward.outputs], [Symbol() for _ in range(forward.inputs)]
    return capture([*grads, *inputs], _backward(forward(*inputs), grads, inputs))
