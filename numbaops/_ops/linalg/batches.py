"""NumPy's rules for a product of stacks of matrices, reduced to strided batches without a copy."""

from typing import Any, NamedTuple

from numpy import ndarray
from numpy.lib.stride_tricks import as_strided

from ..._algorithms.gemm import matrix_product
from ..._dispatch.front import (
    Array,
    Shape,
    broadcast_shape,
    compiled_as,
    fail,
    inline,
    length_of,
    padded,
    product,
    replaced,
)
from ..._lang import address_of, strided_at


@inline
def as_left(a: Array) -> Array:
    """A vector on the left is a row."""
    return a[None] if a.ndim == 1 else a


@inline
def as_right(b: Array) -> Array:
    """A vector on the right is a column."""
    return b[:, None] if b.ndim == 1 else b


@inline(memoize=True)
def product_shape(a: Shape, b: Shape) -> Shape:
    """The shape of ``a @ b``."""
    if len(a) == 0 or len(b) == 0:
        fail(ValueError, "a and b must have at least one axis, but have shapes {} and {}", a, b)
    if a[-1] != b[-2:][0]:
        fail(ValueError, "a and b have shapes {} and {}, whose inner lengths differ", a, b)
    batch = broadcast_shape(a[:-2], b[:-2], "the batches of a and b")
    return batch + a[-2:-1] + b[1:][-1:]


class _Run(NamedTuple):
    """The trailing batch axes that one stride per operand walks through."""

    first_axis: int
    length: int
    a_step: int
    b_step: int


@inline
def _batch_strides(shape: Shape, strides: Shape, batch: Shape) -> Shape:
    """The operand's stride along each axis of `batch`: 0 where it repeats."""
    lengths, steps = padded(shape[:-2], batch), padded(strides[:-2], batch)
    for axis in range(len(batch)):
        if length_of(lengths, axis) == 1:
            steps = replaced(steps, axis, 0)
    return steps


@inline(memoize=True)
def _longest_run(batch: Shape, a_strides: Shape, b_strides: Shape) -> _Run:
    run = _Run(len(batch), 1, 0, 0)
    for axis in range(len(batch) - 1, -1, -1):
        length, a_step, b_step = (
            length_of(batch, axis),
            length_of(a_strides, axis),
            length_of(b_strides, axis),
        )
        if run.length == 1:
            run = _Run(axis, length, a_step, b_step)
        elif length == 1 or (a_step == run.length * run.a_step and b_step == run.length * run.b_step):
            run = _Run(axis, run.length * length, run.a_step, run.b_step)
        else:
            break
    return run


def view_at(x: Any, offset: int, shape: Shape, strides: Shape) -> Array:
    """The view that starts `offset` bytes from the first element of `x`."""
    if type(x) is not ndarray:
        return x.restride(shape, strides, x.dtype, offset)
    return as_strided(x, (2, *shape), (offset, *strides))[1]


@compiled_as(view_at)
def _view_at(*_: Any) -> Any:
    return lambda x, offset, shape, strides: strided_at(address_of(x) + offset, shape, strides, x)


def transposed(x: Array) -> Array:
    """Every matrix of the stack, transposed."""
    return x.mT if type(x) is ndarray else x.transpose((*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


@compiled_as(transposed)
def _transposed(x: Any) -> Any:
    return lambda x: view_at(x, 0, x.shape[:-2] + x.shape[:-3:-1], x.strides[:-2] + x.strides[:-3:-1])


@inline
def is_one_matrix(x: Array) -> bool:
    """Whether the rows of all the matrices of `x` are evenly spaced, as those of one tall matrix are."""
    rows, strides = x.shape[:-1], x.strides[:-1]
    return _longest_run(rows, strides, strides).first_axis == 0


@inline
def as_one_matrix(x: Array) -> Array:
    rows, strides = x.shape[:-1], x.strides[:-1]
    run = _longest_run(rows, strides, strides)
    return view_at(x, 0, (run.length, x.shape[-1]), (run.a_step, x.strides[-1]))


@inline
def stacked_product(a: Array, b: Array, c: Array, alpha: float, beta: float) -> None:
    """``c = alpha * a @ b + beta * c`` for stacks, where the contiguous `c` has the broadcast batch."""
    if a.ndim == 2 and b.ndim == 2:
        matrix_product(a, b, c, alpha, beta)
    elif a.ndim == 3 and b.ndim == 3 and a.shape[0] == b.shape[0]:
        matrix_product(a, b, c, alpha, beta)
    elif b.ndim == 2 and is_one_matrix(a):
        tall = as_one_matrix(a)
        matrix_product(tall, b, c.reshape((tall.shape[0], b.shape[1])), alpha, beta)
    elif c.size:
        _product_by_runs(a, b, c, alpha, beta)


@inline
def _product_by_runs(a: Array, b: Array, c: Array, alpha: float, beta: float) -> None:
    batch = c.shape[:-2]
    a_strides, b_strides = (
        _batch_strides(a.shape, a.strides, batch),
        _batch_strides(b.shape, b.strides, batch),
    )
    run = _longest_run(batch, a_strides, b_strides)
    results = c.reshape((product(batch, 0, run.first_axis), run.length) + c.shape[-2:])
    for index in range(results.shape[0]):
        a_offset, b_offset, rest = 0, 0, index
        for axis in range(run.first_axis - 1, -1, -1):
            rest, position = divmod(rest, length_of(batch, axis))
            a_offset += position * length_of(a_strides, axis)
            b_offset += position * length_of(b_strides, axis)
        left = view_at(a, a_offset, (run.length,) + a.shape[-2:], (run.a_step,) + a.strides[-2:])
        right = view_at(b, b_offset, (run.length,) + b.shape[-2:], (run.b_step,) + b.strides[-2:])
        matrix_product(left, right, results[index], alpha, beta)
