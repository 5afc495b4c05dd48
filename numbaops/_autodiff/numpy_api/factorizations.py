"""LAPACK's solvers and factorisations, as steps of the tape. Only their backwards are ours.

Each takes stacks of matrices with one batch shape. A backward gets ``(grads, inputs, outputs)``, with None
for a gradient that is zero, and is written in NumPy's functions, so that it has a derivative too.
"""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import primitives
from ..flat_calls import FlatCall, Values, apply
from ..libraries import CUDA, library_of
from ..mutable import Mutable, read
from ..pullbacks import as_data
from ..tape import Abstract
from .values import constant

Backward = Callable[[Values, Values, Values], Values]


def _as_traced(x: Any) -> Any:
    return x if x is None else Mutable.kind(x, not x.shape)


class _Lapack(FlatCall):
    has_rule = True

    def __init__(self, name: str, compute: Callable[..., Any], backward: Backward) -> None:
        """``compute(xp, *arrays)`` gets NumPy, or CuPy for arrays on a GPU."""
        super().__init__(f"numpy.linalg.{name}", self._run)
        self.compute, self.backward = compute, backward

    def _run(self, values: Values) -> tuple[Any, ...]:
        if any(isinstance(x, Abstract) for x in values):
            raise TypeError(f"{self.name} needs values")  # so `jit` calls it at each replay
        xp = self._cupy() if any(library_of(x) is CUDA for x in values) else np
        found = self.compute(xp, *map(xp.asarray, values))
        return tuple(map(as_data, found if isinstance(found, tuple) else [found]))

    def _cupy(self) -> Any:
        try:
            return importlib.import_module("cupy")
        except ImportError:
            raise TypeError(f"{self.name}: on a GPU it needs CuPy") from None

    def needed(self, outputs: Values) -> list[Any]:
        return list(outputs)

    def gradients(self, grads: Values, values: Values, outputs: Values, wanted: Sequence[int]) -> Values:
        found = self.backward(*[list(map(_as_traced, group)) for group in (grads, values, outputs)])
        return [read(found[k]) for k in wanted]

    def on_stacks(self, stacks: Values, are_shared: Sequence[bool]) -> Values:
        if list(are_shared) == [True, False]:  # the samples become more columns of one system
            a, b = stacks[0], _as_traced(stacks[1])
            columns = np.moveaxis(b, 0, -1)
            (x,) = apply(self, [a, columns.reshape(*b.shape[1:-1], b.shape[-1] * len(b)).read()])
            return [np.moveaxis(_as_traced(x).reshape(columns.shape), -1, 0).read()]
        size = stacks[are_shared.index(False)].shape[0]
        return apply(
            self,
            [
                primitives.broadcast_to(x, (size, *x.shape)) if shared else x
                for x, shared in zip(stacks, are_shared)
            ],
        )


def _call(name: str, backward: Backward, *arrays: Any, compute: Any = None, **options: Any) -> Any:
    compute = compute or (lambda xp, *given: getattr(xp.linalg, name)(*given, **options))
    outputs = apply(_Lapack(name, compute, backward), [read(x) for x in arrays])
    return tuple(map(_as_traced, outputs)) if len(outputs) > 1 else _as_traced(outputs[0])


def _for_triangle(grad: Any, a: Any, UPLO: str) -> Any:
    """The gradient of a function that reads one triangle of `a`, and mirrors it.

    Where `a` is symmetric but for rounding, it is taken to stay so, and the two triangles share.
    """
    size, both = a.shape[-1], grad + grad.mT
    shares = (np.tri(size) - np.eye(size) / 2).astype(grad.dtype)
    rounding = 64 * np.finfo(grad.dtype).eps * np.max(abs(a), (-2, -1), keepdims=True, initial=0)
    is_symmetric = np.all(abs(a - a.mT) <= rounding, (-2, -1), keepdims=True)
    return np.where(is_symmetric, both / 2, both * constant(shares if UPLO == "L" else shares.T, grad))


def _over_gaps(x: Any, gaps: Any) -> Any:
    """``x / gaps``, but 0 on the diagonal."""
    is_diagonal = constant(np.eye(gaps.shape[-1], dtype=bool), x)
    return np.where(is_diagonal, 0.0, x) / np.where(is_diagonal, 1.0, gaps)


def _as_matrix(scalars: Any) -> Any:
    return np.reshape(scalars, (*scalars.shape, 1, 1))


def solve(a: Any, b: Any) -> Any:
    """``dx = a⁻¹ (db - da x)``."""

    def backward(grads: Values, inputs: Values, outputs: Values) -> Values:
        db = solve(inputs[0].mT, grads[0])
        return -db @ outputs[0].mT, db

    return _call("solve", backward, a, b)


def inv(a: Any) -> Any:
    """``dy = -y da y``."""
    return _call("inv", lambda grads, inputs, outputs: [-outputs[0].mT @ grads[0] @ outputs[0].mT], a)


def pinv(a: Any, **options: Any) -> Any:
    """For a constant rank, ``dy = -y da y + y yᵀ daᵀ (1 - a y) + (1 - y a) daᵀ yᵀ y``."""

    def backward(grads: Values, inputs: Values, outputs: Values) -> Values:
        (grad,), (a,), (y,) = grads, inputs, outputs
        left, right = grad.mT @ (y @ y.mT), y.mT @ (y @ grad.mT)
        return [left - a @ (y @ left) + right - (right @ y) @ a - y.mT @ (grad @ y.mT)]

    return _call("pinv", backward, a, **options)


def _cofactors(a: Any) -> Any:
    """``det(a) a⁻ᵀ``, which also exists where `a` is singular. Its own derivative needs the inverse."""

    def compute(xp: Any, a: Any) -> Any:
        determinants = xp.linalg.det(a)[..., None, None]
        if (determinants != 0).all():
            return determinants * xp.linalg.inv(a).swapaxes(-1, -2)
        u, s, vh = xp.linalg.svd(a)
        others = xp.where(xp.eye(a.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
        return (u * others[..., None, :]) @ vh * xp.linalg.det(u @ vh)[..., None, None]

    def backward(grads: Values, inputs: Values, outputs: Values) -> Values:
        (grad,), (cofactors,), inverse = grads, outputs, inv(inputs[0]).mT
        return [np.sum(grad * cofactors, (-2, -1), keepdims=True) * inverse - cofactors @ grad.mT @ inverse]

    return _call("det", backward, a, compute=compute)


def det(a: Any) -> Any:
    return _call("det", lambda grads, inputs, outputs: [_as_matrix(grads[0]) * _cofactors(inputs[0])], a)


def slogdet(a: Any) -> Any:
    """``d log|det a| = tr(a⁻¹ da)``."""

    def backward(grads: Values, inputs: Values, outputs: Values) -> Values:
        return [None if grads[1] is None else _as_matrix(grads[1]) * inv(inputs[0]).mT]

    return _call("slogdet", backward, a)


def cholesky(a: Any) -> Any:
    """For a symmetric `da`, ``dl = l Φ(l⁻¹ da l⁻ᵀ)``, where Φ is `tril` with half the diagonal."""

    def backward(grads: Values, inputs: Values, outputs: Values) -> Values:
        upper, size = outputs[0].mT, outputs[0].shape[-1]
        halved = constant((np.tri(size) - np.eye(size) / 2).astype(upper.dtype), upper)
        return [_for_triangle(solve(upper, solve(upper, (upper @ grads[0]) * halved).mT), inputs[0], "L")]

    return _call("cholesky", backward, a)


def eigh(a: Any, UPLO: str) -> Any:
    """For a symmetric `da`, with ``p = vᵀ da v``: ``dw = diag(p)``, ``dv = v (p[i, j] / (w[j] - w[i]))``."""

    def backward(grads: Values, inputs: Values, outputs: Values) -> Values:
        (dw, dv), (w, v) = grads, outputs
        left = 0.0 if dw is None else v * dw[..., None, :]
        if dv is not None:
            turns = v.mT @ dv
            left = left + v @ _over_gaps((turns - turns.mT) / 2, w[..., None, :] - w[..., None])
        return [_for_triangle(left @ v.mT, inputs[0], UPLO.upper())]

    return _call("eigh", backward, a, UPLO=UPLO)


def svd(a: Any, full_matrices: bool) -> Any:
    """With ``p = uᵀ da v``: ``ds = diag(p)``, and the rest of p turns u and v.

    The columns that only complete a basis are arbitrary. They are taken to move as little as they can.
    """

    def backward(grads: Values, inputs: Values, outputs: Values) -> Values:
        (du, ds, dvh), (u, s, vh), rank = grads, outputs, outputs[1].shape[-1]
        thin_u, thin_v, row = u[..., :rank], vh.mT[..., :rank], s[..., None, :]
        total = 0.0 if ds is None else (thin_u * ds[..., None, :]) @ thin_v.mT

        def from_vectors(grad: Any, own: Any, other: Any) -> Any:
            thin, extra = own[..., :rank], own[..., rank:]
            turns = thin.mT @ grad[..., :rank]
            left = thin @ (_over_gaps(turns - turns.mT, (row - row.mT) * (row + row.mT)) * row)
            if own.shape[-2] > rank:
                outside = grad[..., :rank] - thin @ turns
                left = (
                    left
                    + (outside - extra @ (grad[..., rank:].mT @ thin) if extra.shape[-1] else outside) / row
                )
            return left @ other.mT

        total = total if du is None else total + from_vectors(du, u, thin_v)
        return [total if dvh is None else total + from_vectors(dvh.mT, vh.mT, thin_u).mT]

    return _call("svd", backward, a, full_matrices=full_matrices)


def qr(a: Any, mode: str) -> Any:
    """Of a matrix that is not wide. ``qᵀ da r⁻¹`` is a turn of q plus the triangle ``dr r⁻¹``."""

    def backward(grads: Values, inputs: Values, outputs: Values) -> Values:
        rank = inputs[0].shape[-1]
        dq, dr = (np.zeros_like(y) if grad is None else grad for grad, y in zip(grads, outputs))
        q, r = outputs[0][..., :rank], outputs[1][..., :rank, :]
        mixed = np.tril(r @ np.triu(dr[..., :rank, :]).mT - dq[..., :rank].mT @ q)
        left = dq[..., :rank] + q @ (mixed + np.tril(mixed, -1).mT)
        if outputs[0].shape[-1] > rank:  # as for `svd`
            left = left - outputs[0][..., rank:] @ (dq[..., rank:].mT @ q)
        return [solve(r, left.mT).mT]

    return _call("qr", backward, a, mode=mode)
