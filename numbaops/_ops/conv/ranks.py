"""Convolutions of every rank, on the devices' routines for images.

A signal is an image one pixel high. For a volume, the slices under the window are stacked as the channels
of one image, and ``(out, in, kd, kh, kw)`` weights are already that image's ``(out, in * kd, kh, kw)``.
Only a few such images exist at a time.
"""

from typing import Any

from ..._algorithms.elementwise import map_elements, map_same_shape
from ..._algorithms.reduce import sum_down
from ..._dispatch.front import (
    Array,
    Out,
    Shape,
    backends,
    check_shape,
    empty,
    fill,
    gradient,
    inline,
    result,
    round_into,
    several,
    widened,
)
from ..._lang import add, identity
from .band import even_share
from .geometry import POINT, Axis, Geometry, Window

device = backends(__name__)

Gradients = tuple[Array, Array, Array | None]

STACKED_ELEMENTS = 1 << 21


@inline
def _as_images(x: Array, shape: Shape) -> Array:
    return x.reshape((shape[0], shape[1] * shape[2], shape[3], shape[4]))


@inline
def _as_slices(x: Array, shape: Shape) -> Array:
    """A volume as an image with a row for each slice."""
    return x.reshape((shape[0], shape[1], shape[2], shape[3] * shape[4]))


@inline
def _batch_of_slices(depth: Axis, covered: Shape, placed: Shape) -> tuple[int, int]:
    """How many samples, and how many of the window's places in each, to stack at a time."""
    size = max(covered[1] * depth.taps * covered[3] * covered[4], placed[1] * placed[3] * placed[4], 1)
    most = STACKED_ELEMENTS // size
    return even_share(max(placed[0], 1), most // placed[2]), even_share(placed[2], most)


@inline
def _stack(buffer: Array, axis: Axis, shape: Shape, samples: int, first: int, count: int) -> tuple[Any, ...]:
    """Room for `count` places from the `first`: the window that unfolds them, their patches, their images."""
    _, channels, _, height, width = shape
    images = buffer[: samples * count].reshape((samples * count, channels * axis.taps, height, width))
    patches = images.reshape((samples, count, channels, axis.taps, 1, height * width))
    down = Axis(axis.taps, axis.stride, axis.padding - first * axis.stride, axis.dilation)
    return Window(down, POINT, 1), patches.transpose((0, 2, 3, 4, 1, 5)), images


@inline
def _buffer(count: int, axis: Axis, shape: Shape, like: Array) -> Array:
    return empty((count, shape[1] * axis.taps * shape[3] * shape[4]), like)


@inline
def _start_from(bias: Array | None, y: Array) -> None:
    if bias is None:
        fill(y, 0.0)
    else:
        map_elements(identity, y.shape, (bias.reshape((bias.size, 1, 1)),), (), (y,))


@inline
def _convolve_volumes(
    geometry: Geometry, transposed: bool, shapes: Any, x: Array, filters: Array, bias: Array | None, y: Array
) -> None:
    source, target = _as_slices(x, shapes[0]), _as_slices(y, shapes[1])
    reading, writing = (POINT, geometry.depth) if transposed else (geometry.depth, POINT)
    covered, placed = (shapes[1], shapes[0]) if transposed else shapes
    samples, places = _batch_of_slices(geometry.depth, covered, placed)
    inputs = _buffer(samples * places, reading, shapes[0], x)
    outputs = _buffer(samples * places, writing, shapes[1], y)
    _start_from(bias, target)
    for n in range(0, placed[0], samples):
        for first in range(0, placed[2], places):
            part = min(samples, placed[0] - n), first, min(places, placed[2] - first)
            window, patches, images = _stack(inputs, reading, shapes[0], *part)
            device(x).unfold(window, source[n : n + samples], patches)
            window, patches, results = _stack(outputs, writing, shapes[1], *part)
            device(x).convolve(geometry.window, transposed, images, filters, None, results)
            device(x).fold(window, patches, target[n : n + samples])


@inline
def _volumes_gradient(geometry: Geometry, shapes: Any, x: Array, grad: Array, dweight: Array) -> None:
    covered, placed = shapes
    samples, places = _batch_of_slices(geometry.depth, covered, placed)
    inputs = _buffer(samples * places, geometry.depth, covered, x)
    outputs, share = _buffer(samples * places, POINT, placed, x), empty(dweight.shape, dweight)
    fill(dweight, 0.0)
    for n in range(0, placed[0], samples):
        for first in range(0, placed[2], places):
            part = min(samples, placed[0] - n), first, min(places, placed[2] - first)
            window, patches, images = _stack(inputs, geometry.depth, covered, *part)
            device(x).unfold(window, _as_slices(x, covered)[n : n + samples], patches)
            window, patches, upstream = _stack(outputs, POINT, placed, *part)
            device(x).unfold(window, _as_slices(grad, placed)[n : n + samples], patches)
            device(x).weight_gradient(geometry.window, images, upstream, share)
            map_same_shape(add, (dweight, share), (), (dweight,))


@inline
def convolve(
    geometry: Geometry, transposed: bool, shapes: Any, x: Array, weight: Array, bias: Array | None, y: Array
) -> None:
    """``y = bias + conv(x, weight)``, or the transposed convolution. `shapes` are those of `x` and `y`."""
    filters = _as_images(weight, geometry.weight)
    if weight.ndim == 5:
        total = widened(y)
        _convolve_volumes(geometry, transposed, shapes, x, filters, bias, total)
        round_into(total, y)
    else:
        images, results = _as_images(x, shapes[0]), _as_images(y, shapes[1])
        device(x).convolve(geometry.window, transposed, images, filters, bias, results)


@inline
def weight_gradient(geometry: Geometry, shapes: Any, x: Array, grad: Array, dweight: Array) -> None:
    """That of the convolution which maps `x` to the shape of `grad`. `shapes` are theirs."""
    filters = _as_images(dweight, geometry.weight)
    if dweight.ndim == 5:
        total = widened(filters)
        _volumes_gradient(geometry, shapes, x, grad, total)
        round_into(total, filters)
    else:
        device(x).weight_gradient(
            geometry.window, _as_images(x, shapes[0]), _as_images(grad, shapes[1]), filters
        )


@inline
def convolved(planned: Any, transposed: bool, x: Array, weight: Array, bias: Array | None, out: Out) -> Array:
    """A forward, given what `sliding` or `stamping` found."""
    geometry, shape = planned
    check_shape("bias", bias, geometry.y[1:2])
    y = result(out, shape, x)
    convolve(geometry, transposed, (geometry.x, geometry.y), x, weight, bias, y)
    return y


@inline
def checked_backward(planned: Any, grad: Array, bias: Array | None) -> Geometry:
    geometry, shape = planned
    check_shape("bias", bias, geometry.y[1:2])
    check_shape("grad", grad, shape)
    return geometry


@inline
def _differentiate(
    geometry: Geometry,
    transposed: bool,
    inputs: Any,
    dx: Array | None,
    dweight: Array | None,
    dbias: Array | None,
) -> None:
    grad, x, weight = inputs
    if dx is not None:
        convolve(geometry, not transposed, (geometry.y, geometry.x), grad, weight, None, dx)
    if dweight is not None:
        covered, placed = (grad, x) if transposed else (x, grad)
        shapes = (geometry.y, geometry.x) if transposed else (geometry.x, geometry.y)
        weight_gradient(geometry, shapes, covered, placed, dweight)
    if dbias is not None:
        sum_down(_as_slices(grad, geometry.y), (1, dbias.size, 1, 1), dbias, 1.0)


@inline
def gradients(
    planned: Any, transposed: bool, grad: Array, x: Array, weight: Array, bias: Array | None, out: Out
) -> Gradients:
    """The backward of `convolved`."""
    geometry, (out_x, out_weight, out_bias) = checked_backward(planned, grad, bias), several(out, 3)
    dx, dweight, dbias = gradient(out_x, x), gradient(out_weight, weight), gradient(out_bias, bias)
    flat = grad.reshape(grad.size), x.reshape(x.size), weight  # of one rank, whatever a bad call holds
    _differentiate(geometry, transposed, flat, dx, dweight, dbias)
    return dx, dweight, dbias
