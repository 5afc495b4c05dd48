"""The two functions and their slopes, from the quantities of a `Bessel`."""

from ..._lang import Number, formula
from .._shared.bessel import Bessel


@formula
def log_scaled(at: Bessel) -> Number:
    return at.log_scaled


@formula
def log_scaled_slope(at: Bessel) -> Number:
    return at.log_scaled_slope


@formula
def ratio_slope(at: Bessel) -> Number:
    return at.ratio_slope
