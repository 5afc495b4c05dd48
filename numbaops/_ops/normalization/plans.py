"""Each norm as a `GroupLayout` and a `Scaling`, from its checked shapes and options."""

import math
from typing import NamedTuple

from ..._dispatch.front import (
    Shape,
    around_axis,
    check_magnitude,
    checked_axis,
    fail,
    inline,
    length_of,
    padded,
    product,
    replaced,
)
from .formulas import GroupLayout, Scaling


class Normalization(NamedTuple):
    layout: GroupLayout
    rule: Scaling
    parameters: Shape
    """The shape of a weight or a bias."""


@inline
def _by_variance(count: int, eps: float, centered: bool, fixed: bool) -> Scaling:
    check_magnitude("eps", eps)
    # The floor is implied by eps, but unlike eps it survives the scaling of a huge group.
    return Scaling(1.0 / max(count, 1), eps, 0.0 if fixed else math.sqrt(eps), centered, fixed)


@inline
def _around_channels(shape: Shape) -> tuple[int, int, int]:
    if len(shape) < 2:
        fail(ValueError, "x must have shape (N, C, ...), not {}", shape)
    return around_axis(shape, 1)


@inline
def _along_channels(layout: GroupLayout, rule: Scaling) -> Normalization:
    return Normalization(layout, rule, (layout.channels,))


@inline(memoize=True)
def last_axes_plan(shape: Shape, weight: Shape, bias: Shape, eps: float, centered: bool) -> Normalization:
    """Over as many axes as the parameters have, and at least one."""
    own = padded((), weight, bias, (1,))
    first = len(shape) - len(own)
    if first < 0:
        fail(ValueError, "x must have shape (..., D), with at least the axes of its weight, not {}", shape)
    for axis in range(len(own)):
        own = replaced(own, axis, length_of(shape, first + axis))
    rows, length = product(shape, 0, first), product(shape, first, len(shape))
    return Normalization(
        GroupLayout(1, 1, rows, length, 1, length), _by_variance(length, eps, centered, False), own
    )


@inline(memoize=True)
def batch_plan(shape: Shape, eps: float, fixed: bool) -> Normalization:
    batch, channels, plane = _around_channels(shape)
    if batch * plane == 1 and not fixed:
        fail(ValueError, "x has shape {}, but batch statistics need more than one value per channel", shape)
    return _along_channels(
        GroupLayout(1, batch, channels, plane, plane, channels), _by_variance(batch * plane, eps, True, fixed)
    )


@inline(memoize=True)
def group_plan(shape: Shape, num_groups: int, eps: float) -> Normalization:
    batch, channels, plane = _around_channels(shape)
    if num_groups < 1 or channels % num_groups or num_groups > max(channels, 1):
        fail(
            ValueError, "num_groups is {}, but must divide the channels of x, of shape {}", num_groups, shape
        )
    size = channels // num_groups * plane
    return _along_channels(
        GroupLayout(1, 1, batch * num_groups, size, plane, channels), _by_variance(size, eps, True, False)
    )


@inline(memoize=True)
def unit_length_plan(shape: Shape, axis: int, eps: float) -> Normalization:
    outer, length, inner = around_axis(shape, axis)
    check_magnitude("eps", eps)
    rows, columns = (
        GroupLayout(1, 1, outer, length, 1, length),
        GroupLayout(outer, length, inner, 1, 1, inner),
    )
    return _along_channels(rows if inner == 1 else columns, Scaling(1.0, 0.0, eps, False, False))


@inline(memoize=True)
def weight_plan(shape: Shape, gain_shape: Shape, axis: int) -> Normalization:
    axis = checked_axis(axis, len(shape))
    outer, length, inner = around_axis(shape, axis)
    kept = len(gain_shape) == len(shape) and length_of(gain_shape, axis) == length
    if product(gain_shape, 0, len(gain_shape)) != length or not (kept or len(gain_shape) == 1):
        fail(
            ValueError,
            "g has shape {}, but v of shape {} needs {} gains on axis {}",
            gain_shape,
            shape,
            length,
            axis,
        )
    return _along_channels(
        GroupLayout(1, outer, length, inner, inner, length), Scaling(1.0, 0.0, 0.0, False, False)
    )
