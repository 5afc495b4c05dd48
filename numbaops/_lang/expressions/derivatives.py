"""The derivative of every primitive, and the backward of an expression.

The table is closed: each rule is written in primitives that have rules, so derivatives go on.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import maths
from ..maths import exp, floor, rint, sigmoid, sigmoid_slope, sqrt
from ..maths.gamma import Polygamma
from ..maths.normal import hazard_excess
from ..maths.powers import hypot_scale
from ..primitives import copysign, larger, select, smaller
from ..tracing import formula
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


def arctan2_gradients(grad: Any, a: Any, b: Any) -> Gradients:
    scale, top = hypot_scale(a, b), maths.maximum(abs(a), abs(b))
    square = (a * scale) ** 2 + (b * scale) ** 2

    def over_square(x: Any) -> Any:
        # Scaling up comes before the division and scaling down after it, so that nothing underflows early.
        quotient = x * scale * larger(scale, 1.0) / square * smaller(scale, 1.0)
        return select((top == 0) | (top == math.inf), 0.0, quotient)

    return grad * over_square(b), -grad * over_square(a)


def hypot_gradients(grad: Any, a: Any, b: Any) -> Gradients:
    scale, top = hypot_scale(a, b), maths.maximum(abs(a), abs(b))
    a, b = (select(top == math.inf, maths.sign(x) * (abs(x) == math.inf), x * scale) for x in (a, b))
    inverse = select(top == 0, 0.0, maths.rsqrt(a * a + b * b))
    return grad * (a * inverse), grad * (b * inverse)


def xlogy_gradients(grad: Any, a: Any, b: Any) -> Gradients:
    is_flat = (a == 0) & (b <= 0)
    return grad * select(is_flat, 0.0, maths.log(b)), grad * select(is_flat, 0.0, a / b)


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


def _bounded_product(x: Any, slope: Any) -> Any:
    """``x * slope``, or 0 where `x` is so large that the slope has vanished."""
    return unless_zero(slope, x * slope)


def _root_curvature(x: Any, slope: Any) -> Any:
    """The derivative of ``slope = 1 / √(x² ± 1)``."""
    return -_bounded_product(x, slope) * slope * slope


def _log_ndtr_curvature(x: Any) -> Any:
    """``-h (x + h)`` for the slope `h`. That sum cancels far on the left."""
    slope = maths.log_ndtr_slope(x)
    far = select(x == -math.inf, 1.0, slope * hazard_excess(-x, 16))
    return -select(x < -9, far, _bounded_product(x + slope, slope))


SLOPES: dict[Primitive, Callable[[Any], Any]] = {
    operator.abs: maths.sign,
    sqrt: lambda x: 0.5 / sqrt(x),
    maths.rsqrt: maths.rsqrt_slope,
    maths.rsqrt_slope: lambda x: -1.5 * maths.rsqrt_slope(x) / x,
    maths.cbrt: lambda x: (1 / 3) / maths.cbrt(x) ** 2,
    exp: exp,
    maths.exp2: maths.exp2_slope,
    maths.exp2_slope: lambda x: math.log(2) * maths.exp2_slope(x),
    maths.expm1: exp,
    maths.log: lambda x: 1 / x,
    maths.log2: lambda x: math.log2(math.e) / x,
    maths.log10: lambda x: math.log10(math.e) / x,
    maths.log1p: maths.log1p_slope,
    maths.log1p_slope: lambda x: -(maths.log1p_slope(x) ** 2),
    maths.sin: maths.cos,
    maths.cos: lambda x: -maths.sin(x),
    maths.tan: lambda x: 1 + maths.tan(x) ** 2,
    maths.arcsin: maths.arcsin_slope,
    maths.arccos: lambda x: -maths.arcsin_slope(x),
    maths.arcsin_slope: lambda x: x * maths.arcsin_slope(x) ** 3,
    maths.arctan: maths.arctan_slope,
    maths.arctan_slope: lambda x: -2 * _bounded_product(x, maths.arctan_slope(x)) * maths.arctan_slope(x),
    maths.sinh: maths.cosh,
    maths.cosh: maths.sinh,
    maths.arcsinh: maths.arcsinh_slope,
    maths.arccosh: maths.arccosh_slope,
    maths.arcsinh_slope: lambda x: _root_curvature(x, maths.arcsinh_slope(x)),
    maths.arccosh_slope: lambda x: _root_curvature(x, maths.arccosh_slope(x)),
    maths.tanh: maths.slope_beside_tanh,
    maths.slope_beside_tanh: lambda x: -2 * maths.tanh(x) * maths.slope_beside_tanh(x),
    maths.tanh_slope: lambda x: -2 * maths.tanh(x) * maths.tanh_slope(x),
    maths.arctanh: maths.arctanh_slope,
    maths.arctanh_slope: lambda x: 2 * x * maths.arctanh_slope(x) ** 2,
    maths.erf: maths.erf_slope,
    maths.erfc: lambda x: -maths.erf_slope(x),
    maths.erf_slope: lambda x: -2 * x * maths.erf_slope(x),
    maths.erfinv: maths.erfinv_slope,
    maths.erfinv_slope: lambda x: 2 * maths.erfinv(x) * maths.erfinv_slope(x) ** 2,
    maths.erfcinv: maths.erfcinv_slope,
    maths.erfcinv_slope: lambda x: 2 * maths.erfcinv(x) * maths.erfcinv_slope(x) ** 2,
    maths.log_ndtr: maths.log_ndtr_slope,
    maths.log_ndtr_slope: _log_ndtr_curvature,
    maths.gammaln: maths.digamma,
    maths.digamma: maths.digamma_slope,
    maths.logit: maths.logit_slope,
    maths.logit_slope: lambda x: (2 * x - 1) * maths.logit_slope(x) ** 2,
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
"""For the primitives of one operand. That of a `Polygamma` is the one of the next order."""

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
    maths.arctan2: arctan2_gradients,
    maths.hypot: hypot_gradients,
    maths.xlogy: xlogy_gradients,
    maths.fmod: lambda grad, a, b: (grad, -grad * rint((a - maths.fmod(a, b)) / b)),
    maths.remainder: lambda grad, a, b: (grad, -grad * maths.floor_divide(a, b)),
    copysign: lambda grad, a, b: (grad * maths.sign(a) * copysign(1.0, b), None),
}
"""The rules that multiply the gradient by something, which may be infinite or NaN."""

_STEPS = maths.sign, floor, maths.ceil, rint, maths.floor_divide, hypot_scale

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
    **dict.fromkeys(_STEPS, lambda grad, *operands: ()),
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
    if type(y.primitive) is Polygamma:
        return (unless_zero(grad, grad * Polygamma(y.primitive.order + 1)(*y.operands)),)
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
