"""`numpy.linalg`: the forms of its arguments and results, and what follows from the factorisations."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..mutable import is_unknown
from ..shapes import stop_gradient
from ..tape import ops
from . import factorizations
from .table import Unsupported, implements, views
from .values import floats, known, traced


def _named(name: str, parts: Any) -> Any:
    """`parts` in the named tuple that NumPy's function gives, whose class is private."""
    return type(getattr(np.linalg, name)(np.ones((1, 1))))(*parts)


def _matrices(a: Any, name: str, is_square: bool = True) -> Any:
    a = traced(floats(a))
    if a.ndim < 2 or (is_square and a.shape[-1] != a.shape[-2]):
        raise np.linalg.LinAlgError(
            f"numpy.linalg.{name} takes {'square ' * is_square}matrices, not shape {a.shape}"
        )
    return a


@implements(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    a, b = _matrices(a, "solve"), traced(floats(b))
    if b.ndim == 1:
        return _solve(a, b[:, None])[..., 0]
    if b.ndim < 2 or b.shape[-2] != a.shape[-1]:
        raise ValueError(
            f"numpy.linalg.solve: a has shape {a.shape}, which does not suit b of shape {b.shape}"
        )
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return factorizations.solve(
        *[x if x.shape[:-2] == batch else np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b)]
    )


implements(np.linalg.inv)(lambda a: factorizations.inv(_matrices(a, "inv")))
implements(np.linalg.det)(lambda a: factorizations.det(_matrices(a, "det")))
views(np.linalg.slogdet)(lambda a: _named("slogdet", factorizations.slogdet(_matrices(a, "slogdet"))))
views(np.linalg.eigh)(lambda a, UPLO="L": _named("eigh", factorizations.eigh(_matrices(a, "eigh"), UPLO)))
views(np.linalg.eigvalsh)(lambda a, UPLO="L": factorizations.eigh(_matrices(a, "eigvalsh"), UPLO)[0])
views(np.linalg.svdvals)(lambda x: _svd(x, compute_uv=False))


@implements(np.linalg.cholesky)
def _cholesky(a: Any, *, upper: bool = False) -> Any:
    a = _matrices(a, "cholesky")
    return factorizations.cholesky(a.mT).mT if upper else factorizations.cholesky(a)


@views(np.linalg.svd)
def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if hermitian:
        raise Unsupported("hermitian=True")
    parts = factorizations.svd(_matrices(a, "svd", False), full_matrices and compute_uv)
    return _named("svd", parts) if compute_uv else parts[1]


@views(np.linalg.qr)
def _qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise Unsupported(f"mode={mode!r}")
    a = _matrices(a, "qr", False)
    rows, columns = a.shape[-2:]
    q, r = factorizations.qr(a[..., :rows], "reduced" if mode == "r" else mode)
    r = np.concatenate([r, q.mT @ a[..., rows:]], -1) if columns > rows else r
    return r if mode == "r" else _named("qr", (q, r))


@implements(np.linalg.pinv)
def _pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = False) -> Any:
    if hermitian:
        raise Unsupported("hermitian=True")
    a = _matrices(a, "pinv", False)
    cutoff = (
        rcond if rcond is not None else 1e-15 if rtol is False else _resolution(a) if rtol is None else rtol
    )
    return factorizations.pinv(a, rcond=float(known(cutoff, "The cutoff of numpy.linalg.pinv")))


def _resolution(a: Any) -> float:
    return float(np.finfo(a.dtype).eps) * max(a.shape[-2:])


@views(np.linalg.matrix_rank)
def _matrix_rank(A: Any, tol: Any = None, *, rtol: Any = None) -> Any:
    if A.ndim < 2:
        return np.any(A).astype(np.int64)
    A = traced(floats(stop_gradient(A)))
    values = _svd(A, compute_uv=False)
    limit = values[..., 0] * (_resolution(A) if rtol is None else rtol) if tol is None else tol
    return np.sum(values > np.expand_dims(limit, -1), -1)


@views(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    """Where values cannot be read, a tall matrix has its residuals whatever its rank."""
    a, b = _matrices(a, "lstsq", False), traced(floats(b))
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(f"numpy.linalg.lstsq cannot solve with shapes {a.shape} and {b.shape}")
    cutoff = _resolution(a) if rcond is None else float(np.finfo(a.dtype).eps) if rcond < 0 else rcond
    x, values = _pinv(a, cutoff) @ b, _svd(a, compute_uv=False)
    rank = np.sum(values > cutoff * values[0]).astype(np.int32)
    residuals = np.atleast_1d(np.sum(np.square(b - a @ x), 0))
    has_residuals = len(a) > a.shape[1] and (is_unknown(rank) or rank == a.shape[1])
    return x, residuals if has_residuals else residuals[:0].copy(), rank, values


@implements(np.linalg.tensorinv)
def _tensorinv(a: Any, ind: int = 2) -> Any:
    return np.linalg.inv(a.reshape(math.prod(a.shape[ind:]), -1)).reshape(a.shape[ind:] + a.shape[:ind])


@implements(np.linalg.tensorsolve)
def _tensorsolve(a: Any, b: Any) -> Any:
    return _solve(np.reshape(a, (np.size(b), -1)), np.ravel(b)).reshape(np.shape(a)[np.ndim(b) :])


@implements(np.linalg.vector_norm)
def _vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"ord is {ord!r}, which is no norm of a vector")
    if ord in (1, 2, np.inf):
        return ops.norm(x, axis, keepdims, ord)
    sizes = abs(floats(x))
    if ord == -np.inf:
        return np.min(sizes, axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(sizes != 0, axis, keepdims=keepdims).astype(sizes.dtype)
    return np.sum(sizes**ord, axis, keepdims=keepdims) ** (1 / ord)


@implements(np.linalg.matrix_norm)
def _matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    x = _matrices(x, "matrix_norm", False)
    if ord in ("fro", "f"):
        y = ops.norm(x, (-2, -1))
    elif ord == "nuc":
        y = np.sum(_svd(x, compute_uv=False), -1)
    elif ord in (1, -1, 2, -2, np.inf, -np.inf):
        sizes = _svd(x, compute_uv=False) if abs(ord) == 2 else np.sum(abs(x), -2 if abs(ord) == 1 else -1)
        y = np.max(sizes, -1) if ord > 0 else np.min(sizes, -1)
    else:
        raise ValueError(f"ord is {ord!r}, which is no norm of a matrix")
    return y.reshape(*y.shape, 1, 1) if keepdims else y


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is None:
        return ops.norm(x, axis, keepdims)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if len(axes) == 1:
        return _vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"numpy.linalg.norm with an ord takes one axis or two, not {len(axes)}")
    y = _matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord=ord)
    return np.expand_dims(y, axes) if keepdims else y


@implements(np.linalg.cond)
def _cond(x: Any, p: Any = None) -> Any:
    if p not in (None, 2, -2):
        return _matrix_norm(x, ord=p) * _matrix_norm(np.linalg.inv(x), ord=p)
    values = _svd(x, compute_uv=False)
    return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
