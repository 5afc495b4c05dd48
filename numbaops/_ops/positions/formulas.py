"""The rotation of one pair of features."""

from typing import NamedTuple

from ..._lang import Number, formula, maths, rounded_product, wide


class Rotation(NamedTuple):
    pairs: int
    interleaved: bool
    sign: int


@formula
def default_frequency(pair: Number, pairs: Number, theta: Number) -> Number:
    exponent = -wide(pair) / wide(pairs)
    return maths.power(exponent * 0.0 + theta, exponent)


@formula
def cosine_and_sine(position: Number, frequency: Number) -> tuple[Number, Number]:
    angle = wide(position) * frequency
    return maths.cos(angle), maths.sin(angle)


@formula
def rotated(a: Number, b: Number, cosine: Number, sine: Number) -> tuple[Number, Number]:
    """The compiler may fuse only one product of each sum, so every copy of a loop rounds alike."""
    return a * cosine - rounded_product(b, sine), b * cosine + rounded_product(a, sine)
