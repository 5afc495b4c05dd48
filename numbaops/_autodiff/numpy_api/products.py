"""NumPy's products. Most are a `matmul`, or an `einsum` with subscripts of their own."""

import itertools
import operator
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..contraction import einsum
from ..layouts import follow_layout
from ..mutable import Mutable, read
from ..tape import ops
from .table import implements, views
from .values import array, like_integers, promoted

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


@views(np.matmul, np.linalg.matmul)
def _matmul(a: Any, b: Any) -> Any:
    result = like_integers(ops.matmul(*promoted(a, b)), (a, b))
    return follow_layout(result, np.matmul, (a, b)) if len(result.shape) > 3 else result


@views(np.einsum)
def _einsum(*operands: Any, optimize: Any = False, order: str = "K") -> Any:
    if isinstance(operands[0], str):
        subscripts, *arrays = operands
    else:  # each array is followed by a list of its axes, and the last list is the result's
        arrays, texts = list(operands[0:-1:2]), [_spelled(term) for term in operands[1::2]]
        subscripts = ",".join(texts) + (f"->{_spelled(operands[-1])}" if len(operands) % 2 else "")
    y, x = like_integers(einsum(subscripts, *promoted(*map(array, arrays))), arrays), arrays[0]
    if len(arrays) == 1 and isinstance(x, Mutable):  # without a sum, NumPy gives a view
        if np.may_share_memory(layout := np.einsum(subscripts, x.layout), x.layout):
            return x.view(layout, lambda _: read(y))
    return y.kind(y.read(), not y.shape) if isinstance(y, Mutable) else y


def _spelled(labels: Sequence[Any]) -> str:
    return "".join("..." if label is ... else _LETTERS[label] for label in labels)


@implements(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = array(a), array(b)
    pair: Any = axes if np.iterable(axes) else (range(-operator.index(axes), 0), range(axes))
    ours, theirs = normalize_axis_tuple(pair[0], a.ndim), normalize_axis_tuple(pair[1], b.ndim)
    if [a.shape[k] for k in ours] != [b.shape[k] for k in theirs]:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not agree along their axes {ours} and {theirs}")
    labels = [ours[theirs.index(k)] if k in theirs else a.ndim + k for k in range(b.ndim)]
    kept = [label for label in (*range(a.ndim), *labels) if label not in ours]
    return _einsum(a, range(a.ndim), b, labels, kept)


@views(np.dot)
def _dot(a: Any, b: Any) -> Any:
    a, b = array(a), array(b)
    if not (a.ndim and b.ndim):
        return a * b
    return _matmul(a, b) if b.ndim <= 2 else _tensordot(a, b, (-1, -2))


@implements(np.inner)
def _inner(a: Any, b: Any) -> Any:
    a, b = array(a), array(b)
    return _tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Any:
    a, b = (np.moveaxis(array(x), axis, -1) for x in (x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"numpy.vecdot: the vectors have lengths {a.shape[-1]} and {b.shape[-1]}")
    return like_integers(ops.sum(a * b, -1), (a, b))


views(np.vdot)(lambda a, b: _matmul(array(a).ravel(), array(b).ravel()))
views(np.outer, np.linalg.outer)(lambda a, b: array(a).reshape(-1, 1) * array(b).reshape(1, -1))
implements(np.trace)(lambda a, offset=0, axis1=0, axis2=1: np.sum(np.diagonal(a, offset, axis1, axis2), -1))
implements(np.linalg.trace)(lambda x, *, offset=0: np.trace(x, offset, -2, -1))
if hasattr(np, "matvec"):  # from NumPy 2.2
    implements(np.matvec)(lambda a, x: _matmul(a, array(x)[..., None])[..., 0])
    implements(np.vecmat)(lambda x, a: _matmul(array(x)[..., None, :], a)[..., 0, :])


@implements(np.kron)
def _kron(a: Any, b: Any) -> Any:
    a, b = array(a), array(b)
    rank = max(a.ndim, b.ndim)
    outer, inner = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    blocks = a.reshape([n for length in outer for n in (length, 1)]) * b.reshape(
        [n for length in inner for n in (1, length)]
    )
    return blocks.reshape(list(map(operator.mul, outer, inner)))


@implements(np.cross, np.linalg.cross)
def _cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Any:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    u, v = list(np.moveaxis(array(a), axisa, 0)), list(np.moveaxis(array(b), axisb, 0))
    if not {len(u), len(v)} <= {2, 3}:
        raise ValueError(f"numpy.cross takes vectors of 2 or 3 elements, not {len(u)} and {len(v)}")
    if len(u) == len(v) == 2:
        return u[0] * v[1] - u[1] * v[0]
    u, v = [*u, 0][:3], [*v, 0][:3]
    return np.stack([u[k - 2] * v[k - 1] - u[k - 1] * v[k - 2] for k in range(3)], axisc)


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Sequence[Any]) -> Any:
    """`einsum` finds the cheapest order."""
    arrays = list(map(array, arrays))
    terms = [[k, k + 1] for k in range(len(arrays))]
    terms[0], terms[-1] = terms[0][2 - arrays[0].ndim :], terms[-1][: arrays[-1].ndim]
    if len(arrays) < 2 or any(a.shape[-1] != b.shape[0] for a, b in itertools.pairwise(arrays)):
        raise ValueError(f"numpy.linalg.multi_dot cannot multiply shapes {[x.shape for x in arrays]}")
    return _einsum(*[item for pair in zip(arrays, terms) for item in pair])


@implements(np.linalg.matrix_power)
def _matrix_power(a: Any, n: int) -> Any:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"numpy.linalg.matrix_power takes square matrices, not shape {a.shape}")
    if (n := operator.index(n)) <= 0:
        return (
            _matrix_power(np.linalg.inv(a), -n)
            if n
            else np.zeros_like(a) + np.eye(a.shape[-1], dtype=a.dtype, like=a)
        )
    half = _matrix_power(a @ a, n // 2) if n > 1 else None
    return a if half is None else half @ a if n % 2 else half


@implements(np.vander)
def _vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    columns = [np.ones_like(x)]
    for _ in range((len(x) if N is None else N) - 1):
        columns.append(columns[-1] * x)
    return np.stack(columns if increasing else columns[::-1], 1)[:, :N]
