"""Products and look-ups with a weight that is stored in strips, in one of five `formats`.

`project` and `project_back` also take a plain ``(out, in)`` array, so that a front is written once for both.
"""

from typing import Any

from numba import types

from ..._compiler.inline import compiled_as
from ..._lang import Array, inline, specialized
from ..._runtime import backends, ceil_div, empty, or_empty
from ..gemm import matrix_product
from ..items import each
from .formats import BLOCK, PANEL, FormatName, Memory, Packed, memory_of, weight_reader

__all__ = ["FormatName", "Packed", "project", "project_back", "take_rows"]

_device = backends(__name__)

UNPACKED = 1 << 20  # weights that `project_back` holds as floats at a time


@inline
def _project_packed(x: Array, weight: Packed, bias: Array | None, y: Array) -> None:
    if y.size:
        _device(x).multiplier(weight.format)(x, weight.data, or_empty(bias, x), y)


@inline
def _project_plain(x: Array, weight: Array, bias: Array | None, y: Array) -> None:
    matrix_product(x, weight.T, y, 1.0, 0.0, bias)


def project(x: Array, weight: Any, bias: Array | None, y: Array) -> None:
    """``y = x @ weight.T + bias``, for C-contiguous matrices `x` and `y`."""
    (_project_packed if type(weight) is Packed else _project_plain)(x, weight, bias, y)


@compiled_as(project)
def _project(x: Any, weight: Any, bias: Any, y: Any) -> Any:
    return _project_plain if isinstance(weight, types.Array) else _project_packed


@inline
def _project_back_packed(grad: Array, weight: Packed, dx: Array) -> None:
    outputs, inputs = weight.shape
    width = PANEL * max(4, UNPACKED // (PANEL * max(inputs, 1)))
    buffer = empty((inputs * min(width, outputs),), dx)
    for left in range(0, max(outputs, 1), width):  # with no outputs, one empty product writes the zeros
        count = min(width, outputs - left)
        block = buffer[: inputs * count].reshape((inputs, count))
        _device(dx).transposer(weight.format)(memory_of(weight.data), left, block)
        matrix_product(grad[:, left : left + count], block.T, dx, 1.0, 1.0 if left else 0.0)


@inline
def _project_back_plain(grad: Array, weight: Array, dx: Array) -> None:
    matrix_product(grad, weight, dx)


def project_back(grad: Array, weight: Any, dx: Array) -> None:
    """``dx = grad @ weight``."""
    (_project_back_packed if type(weight) is Packed else _project_back_plain)(grad, weight, dx)


@compiled_as(project_back)
def _project_back(grad: Any, weight: Any, dx: Any) -> Any:
    return _project_back_plain if isinstance(weight, types.Array) else _project_back_packed


@inline
def _row(ids: Array | None, i: int) -> int:
    return i if ids is None else ids[i]


@specialized
def _row_reader(name: str) -> Any:
    read = weight_reader(name)

    @inline
    def take(item: int, y: Array, ids: Array | None, memory: Memory) -> None:
        blocks = ceil_div(y.shape[1], BLOCK)
        i, first = item // blocks, item % blocks * BLOCK
        row = _row(ids, i)
        for k in range(first, min(first + BLOCK, y.shape[1])):
            y[i, k] = read(memory, row, k, 0)

    return take


@inline
def take_rows(weight: Packed, ids: Array | None, y: Array) -> None:
    """Give the matrix `y` the rows that the valid `ids` name, or all of them."""
    items = len(y) * ceil_div(y.shape[1], BLOCK)
    each(_row_reader(weight.format), items, 16 * BLOCK, (y, ids, memory_of(weight.data)))
