"""One row of a table for each id."""

import numpy as np

from ..._algorithms.packed import FormatName, Packed, take_rows
from ..._dispatch.front import (
    Array,
    Bytes,
    Floats,
    Indices,
    Ints,
    Out,
    backends,
    backward_of,
    check_shape,
    copy,
    empty,
    op,
    packed_form,
    public_function,
    result,
    several,
)
from .padding import NO_PADDING, checked_padding, padding_row, sum_by_id

__all__ = ["embedding", "embedding_backward", "embedding_backward_sparse"]

device = backends(__name__)


@op(halves=True)
def embedding(ids: Indices, table: Floats, padding_idx: int | None = None, *, out: Out = None) -> Array:
    """The rows of `table` that `ids` name, with shape ``ids.shape + (features,)``.

    ::

        y[p] = table[ids[p]]

    As in PyTorch, the row `padding_idx` is read like any other, and only its gradient is zero.
    A `table` that is a `PackedWeight` gives float32.

    Examples
    --------
    >>> embedding([2, 0], [[0.0, 0.5], [1.0, 1.5], [2.0, 2.5]])
    array([[2. , 2.5],
           [0. , 0.5]])
    """
    checked_padding(ids, table, padding_idx)
    y = result(out, ids.shape + table.shape[1:], table)
    device(table).look_up(ids.reshape(ids.size), table, y.reshape(ids.size, table.shape[1]))
    return y


@packed_form(embedding)
def _packed_embedding(
    ids: Indices,
    table: Bytes,
    padding_idx: int | None = None,
    *,
    format: FormatName = "float32",
    shape: Ints = (),
    out: Out = None,
) -> Array:
    padding_row(ids, shape[0], padding_idx)
    y = result(out, ids.shape + shape[1:], table, np.float32)
    take_rows(Packed(table, format, shape), ids.reshape(ids.size), y.reshape(ids.size, shape[1]))
    return y


@backward_of(embedding, "table")
def embedding_backward(
    grad: Floats, ids: Indices, table: Floats, padding_idx: int | None = None, *, out: Out = None
) -> Array:
    """The gradient of `embedding`. Each use of a row adds to it::

    dtable[r] = sum(grad[p] for p where ids[p] == r)
    """
    padding = checked_padding(ids, table, padding_idx)
    check_shape("grad", grad, ids.shape + table.shape[1:])
    dtable = result(out, table.shape, table)
    sum_by_id(grad.reshape(ids.size, table.shape[1]), None, ids, padding, dtable)
    return dtable


@public_function
def embedding_backward_sparse(
    grad: Floats, ids: Indices, table: Floats, padding_idx: int | None = None, *, out: Out = None
) -> tuple[Indices, Array]:
    """`embedding_backward` as ``(rows, values)``: the sorted rows in use, and their gradients.

    The padding row is left out. The optimizers take `rows` as ``rows=``, and `values` as the gradient.

    Examples
    --------
    >>> embedding_backward_sparse([[1.0], [2.0], [4.0]], [7, 3, 7], np.zeros((10, 1)))
    (array([3, 7]), array([[2.],
           [5.]]))
    """
    padding = checked_padding(ids, table, padding_idx)
    check_shape("grad", grad, ids.shape + table.shape[1:])
    out_rows, out_values = several(out, 2)
    picks, bounds, used = empty((ids.size,), ids), empty((ids.size + 1,), ids), empty((ids.size,), ids)
    count = device(ids).group_by_used_row(ids.reshape(ids.size), table.shape[0], padding, picks, bounds, used)
    rows, values = result(out_rows, (count,), ids), result(out_values, (count, table.shape[1]), table)
    copy(used[:count], rows)
    source = grad.reshape(ids.size, table.shape[1])
    device(ids).sum_segments(source, picks, None, bounds[: count + 1], NO_PADDING, False, values)
    return rows, values
