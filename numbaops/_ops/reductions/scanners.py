"""The scanners of running products and running log-sums, and those of their gradients."""

from math import inf

from ..._algorithms.reduce import State
from ..._algorithms.reduce.exponentials import NORMALIZER, log_sum, merge_exponentials, peak_and_inverse
from ..._algorithms.reduce.products import ONE, ZERO, normalized, scaled, scaled_product, scaled_sum, unscaled
from ..._algorithms.scan import Scanner
from ..._lang import Number, exp_nonpositive, formula, select, shifted

# cumprod. The state is a scaled number.


@formula
def _product(before: State, after: State, x: Number) -> State:
    return (unscaled(after),)


@formula
def _earlier_product(before: State, after: State, x: Number) -> State:
    return before


RUNNING_PRODUCT = Scanner(ONE, scaled, scaled_product, _product, normalized)
EARLIER_PRODUCT = RUNNING_PRODUCT._replace(finish=_earlier_product)

# Its gradient. An element maps t = x[i + 1] s[i + 1] to x[i] (grad[i] + t). The state is the slope and the
# offset of such a map, as scaled numbers.


def _weighted(factor: State, term: State) -> State:
    """The product, in which a `term` of zero stays so beside an infinite factor."""
    return tuple(select(term[1] == -inf, *pair) for pair in zip(term, scaled_product(factor, term)))


@formula
def _affine_map(x: Number, grad: Number, mantissa: Number, exponent: Number) -> State:
    return *scaled(x), *_weighted(scaled(x), scaled(grad))


@formula
def _compose(a: State, b: State) -> State:
    return *scaled_product(a[:2], b[:2]), *scaled_sum(_weighted(b[:2], a[2:]), b[2:])


@formula
def _settle_slope(state: State) -> State:
    return *normalized(state[:2]), *state[2:]


@formula
def _factor_gradient(
    later: State, _: State, x: Number, grad: Number, mantissa: Number, exponent: Number
) -> State:
    return (unscaled(_weighted((mantissa, exponent), scaled_sum(scaled(grad), later[2:]))),)


RUNNING_PRODUCT_GRADIENT = Scanner(
    (*ONE, *ZERO), _affine_map, _compose, _factor_gradient, _settle_slope, reverse=True
)

# logcumsumexp. The state is that of any sum of exponentials.


@formula
def _exponential(x: Number) -> State:
    return x, x.constant(0)


@formula
def _log_sum(before: State, after: State, x: Number) -> State:
    return (log_sum(after),)


@formula
def _normalizer(before: State, after: State, x: Number) -> State:
    return peak_and_inverse(after, None)


RUNNING_LOG_SUM = Scanner(NORMALIZER.identity, _exponential, merge_exponentials, _log_sum, wide=True)
RUNNING_NORMALIZER = RUNNING_LOG_SUM._replace(finish=_normalizer)

# Its gradient. The state is the lowest peak, and sum(grad * inverse * exp(lowest - peak)).


@formula
def _share(x: Number, grad: Number, peak: Number, inverse: Number) -> State:
    return peak, select(inverse == 0, 0.0, grad * inverse)


@formula
def _merge_shares(a: State, b: State) -> State:
    falls = b[0] < a[0]
    lowest = select(falls, b[0], a[0])
    factor = exp_nonpositive(shifted(lowest, select(falls, a[0], b[0])))
    return lowest, select(falls, a[1], b[1]) * factor + select(falls, b[1], a[1])


@formula
def _term_gradient(_: State, shares: State, x: Number, grad: Number, peak: Number, inverse: Number) -> State:
    return (exp_nonpositive(shifted(x, peak)) * shares[1],)


RUNNING_LOG_SUM_GRADIENT = Scanner((inf, 0.0), _share, _merge_shares, _term_gradient, reverse=True, wide=True)
