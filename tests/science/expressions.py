"""The table of NumPy expressions that have gradients. It drives the tests, and the list in the docs.

Each line is a function of the arrays that it names.
"""

import re

import numpy as np
from scipy import special

_rng = np.random.default_rng(7)

ARRAYS = {
    **{name: _rng.standard_normal(shape) for name, shape in [("x", (3, 4)), ("y", (3, 4)), ("z", (4, 2))]},
    **{name: _rng.standard_normal(shape) for name, shape in [("v", 4), ("w", 4), ("k", 3), ("long", 7)]},
    "t": _rng.standard_normal((2, 3, 4)),
    "s": np.array(0.7),
    "pos": _rng.uniform(1.1, 3, (3, 4)),
    "unit": _rng.uniform(0.1, 0.9, (3, 4)),
    "grid": np.cumsum(_rng.uniform(0.3, 1, 4)) - 1.5,
    "holes": np.where([[0, 1, 0, 0], [0, 0, 0, 0], [1, 0, 0, 1]], np.nan, _rng.standard_normal((3, 4))),
    "a": _rng.standard_normal((3, 3)) + 2 * np.eye(3),
    "stack": _rng.standard_normal((2, 3, 3)) + 2 * np.eye(3),
}

SCOPE = {
    "np": np,
    "special": special,
    "mask": np.array([[1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 0, 1]], bool),
    "index": np.array([2, 0, 2]),
    "gram": lambda a: a @ a.mT + np.eye(3),
    "edited": lambda x, edit: (copy := x.copy(), edit(copy))[0],
}


def _each(template, names):
    return [template.replace("@", name) for name in names.split()]


def _lines(text):
    return [line.strip() for line in re.split(r"\n|; ", text) if line.strip()]


GROUPS = {
    "Elementwise": [
        *_each("np.@(x)", "negative positive abs fabs sign square reciprocal exp exp2 expm1 sin cos tan"),
        *_each("np.@(x)", "sinh cosh tanh arctan arcsinh cbrt deg2rad rad2deg radians degrees conj sinc"),
        *_each("np.@(x) * x", "floor ceil rint trunc fix round angle imag spacing signbit isposinf isneginf"),
        *_each("np.@(x)", "real real_if_close modf"),
        *_each("np.@(pos)", "sqrt log log2 log10 log1p arccosh"),
        *_each("np.@(unit)", "arcsin arccos arctanh"),
        *_each("np.@(x, v)", "add subtract multiply divide maximum minimum fmax fmin logaddexp logaddexp2"),
        *_each("np.@(x, v)", "arctan2 hypot remainder fmod floor_divide divmod copysign heaviside"),
        *_each("np.@(pos, v)", "power float_power"),
        *_each("special.@(x)", "expit log_expit erf erfc log_ndtr ndtr"),
        *_each("special.@(unit)", "logit erfinv erfcinv ndtri entr"),
        *_each("special.@(pos)", "gammaln digamma gamma rgamma"),
        *_each("special.@(unit, pos)", "xlogy xlog1py betaln beta rel_entr"),
        *_lines("""
        np.around(x, 1) * x; np.nan_to_num(holes, nan=2.0); np.clip(x, -0.5, 0.5); np.clip(x, v - 1, v + 1)
        np.ldexp(x, np.array([1, -2, 0, 7])); np.frexp(x)[0]; np.nextafter(x, y); x % 0.7 + 2.0 // pos
        np.where(x > 0, np.sqrt(abs(x)), y); np.select([x > 1, x > 0], [y, x * x], 0.5)
        np.isclose(x, np.round(x, 1), atol=0.02) * x; np.allclose(x, y) + x
        np.divide(y, x * mask, out=np.ones_like(x), where=mask); np.add(x, v, dtype=np.float64)
        np.add.reduce(x); np.multiply.reduce(t, (0, 2)); np.maximum.reduce(x, 1); np.logaddexp.reduce(x, None)
        np.hypot.reduce(long); np.fmax.reduce(holes, 1); np.logical_and.reduce(x > -1) * v
        np.add.accumulate(x); np.multiply.accumulate(x, 1); np.logaddexp.accumulate(x)
        np.maximum.accumulate(long); np.subtract.outer(k, x)
        edited(x, lambda copy: np.add.at(copy, index, y))
        edited(v, lambda copy: np.maximum.at(copy, index, k))
        """),
    ],
    "Reductions": [
        *_each("np.@(t, (0, 2))", "sum mean prod max min amax amin var std ptp median"),
        *_each("np.@(holes, 1)", "nansum nanmean nanprod nanmax nanmin nanvar nanstd nanmedian"),
        *_each("np.@(holes, 0)", "nancumsum nancumprod"),
        *_each("np.@(x, axis=1, where=mask)", "sum mean prod var std"),
        *_each("np.@(x, 0) * v", "argmax argmin any all count_nonzero nanargmax nanargmin"),
        *_lines("""
        np.max(x, 1, where=mask, initial=-0.5); np.sum(x, initial=2.0); np.sum(x, 0, np.float64, None, True)
        np.var(x, 0, correction=1); np.std(x, ddof=1); np.median(long); np.median(x, 1, keepdims=True)
        np.percentile(x, 30); np.percentile(t, [10, 55, 100], 1); np.quantile(x, s)
        np.quantile(x, 0.4, 0, method="lower"); np.quantile(x, 0.4, method="midpoint")
        np.nanpercentile(holes, [20, 70], 1); np.nanquantile(holes, 0.3); np.average(x, 1, pos)
        np.average(x, 1, pos[0], returned=True); np.cumsum(x); np.cumprod(x, 0)
        np.cumulative_sum(x, axis=1, include_initial=True); np.cumulative_prod(v, include_initial=True)
        np.cov(x); np.cov(v, w, bias=True); np.cov(x, rowvar=False)
        np.cov(x, aweights=pos[0], fweights=[1, 2, 1, 3]); np.cov(v); np.corrcoef(x); np.corrcoef(v, w)
        x.prod(0) + x.cumprod(1).std() + x.round(1).sum()
        """),
    ],
    "Products": _lines("""
        np.matmul(t, z); np.dot(t, v); np.dot(a, t); np.dot(s, x); np.inner(t, y); np.outer(x, k)
        np.vdot(x, y); np.tensordot(t, x); np.tensordot(t, z, ([0, 2], [1, 0])); np.tensordot(v, k, 0)
        np.vecdot(t, v); np.einsum("ij,jk->ik", x, z); np.einsum("ij,jk->ki", x, z); np.einsum("ii", a)
        np.einsum("bii->ib", stack); np.einsum("...j,j", t, v); np.einsum("bij,bjk,kl->bil", stack, t, z)
        np.einsum("ij,ij->i", x, y); np.einsum("ijk->kj", t); np.einsum("i,j->ij", v, k)
        np.einsum(x, [0, 1], v, [1], [0]); np.einsum("ij,ij", x, v[None]); np.kron(x, z); np.kron(k, a)
        np.cross(a, k); np.cross(x, y, axis=0); np.trace(x, 1); np.trace(t, 0, 1, 2); np.diag(k, -1)
        np.diag(k, 2); np.diag(x, 1); np.diagonal(t, 0, 2, 1); np.diagflat(z); np.tril(t); np.triu(x, 1)
        np.vander(v, 3); a.trace() + a.diagonal().dot(k); edited(x, lambda copy: np.fill_diagonal(copy, k))
        np.linalg.multi_dot([k, a, x, z]); np.linalg.matrix_power(stack, 5); np.linalg.matrix_power(a, -2)
        np.linalg.matrix_power(a, 0) * a; np.linalg.matmul(x, z); np.linalg.outer(v, k)
        np.linalg.cross(a, a.T); np.linalg.vecdot(x, y, axis=0); np.linalg.tensordot(x, z, axes=1)
        np.linalg.trace(stack); np.linalg.diagonal(t, offset=1); np.matvec(t, v); np.vecmat(k, t)
        """),
    "Linear algebra": [
        *_each("np.linalg.@(stack)", "inv det slogdet svdvals cond pinv"),
        *_each("np.linalg.norm(x, @)", "None 'fro' 'nuc' 1 -1 2 -2 np.inf -np.inf"),
        *_each("np.linalg.norm(x, @, 1)", "0 1 2 3 0.5 np.inf -np.inf"),
        *_lines("""
        np.linalg.solve(a, k); np.linalg.solve(stack, x); np.linalg.solve(a, t); np.linalg.solve(stack, k)
        np.linalg.cholesky(gram(stack)); np.linalg.cholesky(gram(a), upper=True)
        np.linalg.eigvalsh(gram(stack)); np.linalg.eigh(gram(stack))
        np.linalg.eigh(a + a.T, "U").eigenvectors; np.linalg.svd(a); np.linalg.svd(t, full_matrices=False)
        np.linalg.svd(z, False); np.linalg.svd(x); np.linalg.svd(x.T); np.linalg.svd(z, compute_uv=False)
        np.linalg.qr(z); np.linalg.qr(t); np.linalg.qr(x.T, "complete"); np.linalg.qr(z, "r")
        np.linalg.pinv(x); np.linalg.pinv(z); np.linalg.pinv(np.outer(v, k), 1e-9); np.linalg.lstsq(z, v)
        np.linalg.lstsq(x, a); np.linalg.matrix_rank(x) * s; np.linalg.cond(a, 1)
        np.linalg.norm(t, 1, (2, 0), True); np.linalg.matrix_norm(t, ord=2); np.linalg.vector_norm(t, ord=3)
        np.linalg.tensorinv(a[None], 2); np.linalg.tensorsolve(a[:, None], k)
        """),
    ],
    "Building": [
        *_each("np.@([x, y])", "stack concatenate hstack vstack dstack column_stack block"),
        *_each("np.@([v, w])", "hstack vstack dstack column_stack"),
        *_each("np.@(v)", "atleast_1d atleast_2d atleast_3d copy"),
        *_each("np.@(t)", "flip flipud fliplr rot90 transpose matrix_transpose ravel unstack squeeze"),
        *_each("np.@(x) + x", "zeros_like ones_like"),
        *_lines("""
        np.append(x, v); np.append(x, y, 0); np.hstack([s, 1.0, v]); np.block([[x, a], [v, k]]); np.tile(x, 2)
        np.tile(v, (2, 1, 3)); np.repeat(x, 2, 0); np.repeat(v, [1, 0, 3, 2]); x.repeat(2); np.roll(x, 5)
        np.roll(t, (1, -1), (0, 2)); np.take(x, index, 1); np.take(x, [13, -1], mode="wrap")
        np.take(v, 9, mode="clip"); np.take_along_axis(x, np.argsort(y), 1); np.array_split(long, 3)
        np.split(x, 2, 1); np.hsplit(x, [1]); np.vsplit(x, 3); np.dsplit(t, 2); np.meshgrid(v, k)
        np.meshgrid(v, k, w, indexing="ij", sparse=True); np.linspace(s, 2, 5)
        np.linspace(v, x, 3, endpoint=False, axis=1); np.linspace(0, s, 4, retstep=True); np.logspace(0, s, 3)
        np.geomspace(s, pos[0], 3); np.full_like(x, s); np.full((2, 4), v, like=v)
        np.array([[s, 1], [0, v[0] * s]], like=v); np.asarray(x, like=x) + np.eye(3, 4, like=x)
        np.rot90(x, 3); np.reshape(x, (2, 6), order="F"); x.T.reshape(-1, order="A"); x.flatten("F")
        np.ravel(x.T, "K"); np.expand_dims(x, 1); np.swapaxes(t, 0, 2); np.moveaxis(t, 0, -1)
        np.rollaxis(t, 2); np.astype(x, float); np.broadcast_to(v, (3, 4)); np.broadcast_arrays(v, k[:, None])
        np.pad(x, 1); np.pad(v, (1, 2), "reflect"); np.delete(x, [0, 2], 1); np.insert(v, [1, 3], k[:2])
        np.insert(x, 1, 0.5, 0); np.resize(k, (2, 4)); np.compress([True, False, True], x, 0)
        np.extract(mask, x); np.linalg.matrix_transpose(t); np.lib.stride_tricks.sliding_window_view(long, 3)
        edited(x, lambda copy: np.copyto(copy, v, where=mask))
        """),
    ],
    "Numerics": _lines("""
        np.diff(x); np.diff(long, 2); np.diff(x, axis=0, prepend=0, append=y); np.gradient(long)
        np.gradient(x, s); np.gradient(x, grid, axis=1, edge_order=2); np.gradient(v, grid)
        np.gradient(long, 0.5, edge_order=2); np.trapezoid(x); np.trapezoid(x, grid)
        np.trapezoid(x, y, axis=0); np.trapezoid(v, dx=s); np.interp(x, grid, v)
        np.interp(long, grid, v, s, 0.0); np.interp(0.1, [-1, 0, 2], k); np.interp(x, grid, v, period=4.0)
        np.polyval(k, x); np.polyval([1, 2, 3], s); np.convolve(long, k); np.convolve(v, long, "same")
        np.convolve(long, v, "valid"); np.correlate(long, v, "same"); np.correlate(v, long, "same")
        np.correlate(k, long, "full"); np.sort(x); np.sort(x, None); np.sort(t, 0)
        edited(x, lambda copy: copy.sort(0)); np.partition(long, 2)[2]; np.searchsorted(grid, x) * x
        np.bincount([2, 0, 2, 4], v); np.unique(x); np.unique_counts(v).values
        """),
}

NEEDS_VALUES = "np.frexp", "np.nextafter", "np.spacing", "np.unique"
"""What works under `grad`, but not under `jit` or `vmap`."""


def function_of(expression):
    """The expression as a function, and the arrays that it takes."""
    code = re.sub(r"\"[^\"]*\"|\.\w+|\b\w+=(?!=)", "", expression)
    names = [name for name in ARRAYS if re.search(rf"\b{name}\b", code)]
    return eval(f"lambda {', '.join(names)}: {expression}", dict(SCOPE)), [ARRAYS[name] for name in names]


def names_in(expression):
    """The functions of NumPy and SciPy that the expression calls."""
    return re.findall(r"\b(?:np|special)(?:\.\w+)+(?=\()", expression)
