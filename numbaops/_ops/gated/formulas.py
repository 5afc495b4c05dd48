"""One element of each gated unit."""

from ..._lang import Number, formula, maths, sigmoid, sigmoid_and_slope


@formula
def gated(a: Number, b: Number) -> Number:
    return a * sigmoid(b)


@formula
def gated_backward(grad: Number, a: Number, b: Number) -> tuple[Number, Number]:
    gate, slope = sigmoid_and_slope(b)
    return grad * gate, grad * a * slope


@formula
def exact_geglu(gate: Number, up: Number) -> Number:
    return maths.gelu(gate) * up


@formula
def tanh_geglu(gate: Number, up: Number) -> Number:
    return maths.gelu_tanh(gate) * up


@formula
def exact_geglu_backward(grad: Number, gate: Number, up: Number) -> tuple[Number, Number]:
    return grad * up * maths.gelu_slope(gate), grad * maths.gelu(gate)


@formula
def tanh_geglu_backward(grad: Number, gate: Number, up: Number) -> tuple[Number, Number]:
    return grad * up * maths.gelu_tanh_slope(gate), grad * maths.gelu_tanh(gate)
