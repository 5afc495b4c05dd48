"""The elementwise steps of the metric-learning losses. `rivals` is a row's log-sum-exp over those."""

from ..._lang import Number, formula, sigmoid, softplus


@formula
def negative_square(x: Number) -> Number:
    return -(x * x)


@formula
def nca_term(rivals: Number, own: Number, scale: Number) -> Number:
    return (rivals - own) * scale


@formula
def rival_slope(share: Number, row_slope: Number, scale: Number) -> Number:
    return share * (row_slope * scale)


@formula
def pair_terms(anchor: Number, positive: Number, own_factor: Number) -> tuple[Number, Number]:
    return anchor + positive, own_factor * anchor * positive


@formula
def angular_term(rivals: Number, own: Number, scale: Number) -> Number:
    return softplus(rivals - own) * scale


@formula
def angular_slope(rivals: Number, own: Number, grad: Number, scale: Number) -> Number:
    return sigmoid(rivals - own) * (grad * scale)


@formula
def angular_gradients(
    anchor: Number, positive: Number, dsum: Number, row_slope: Number, own_factor: Number
) -> tuple[Number, Number]:
    """The gradients that flow through `pair_terms`."""
    own_slope = own_factor * row_slope
    return dsum - own_slope * positive, dsum - own_slope * anchor
