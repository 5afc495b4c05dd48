"""Whether an index is out of range, for both devices."""

from ..._lang import Number, formula


@formula
def is_outside(index: Number, low: Number, high: Number, ignore: Number | None) -> Number:
    outside = (index < low) | (index >= high)
    return outside if ignore is None else outside & (index != ignore)
