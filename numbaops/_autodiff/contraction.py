"""`einsum`: a chain of matrix products, each of two operands whose axes are sorted into three groups."""

import collections
import functools
import math
import re
from typing import Any, NamedTuple

import numpy as np

from .._compiler.errors import Rejected
from .._compiler.nested import map_leaves
from .._dispatch.convert import as_array, foreign_handler
from .._runtime.arrays import Shape
from .mutable import expose, read_all, staged
from .pullbacks import tree_vjp
from .shapes import index, reshape, transpose
from .tape import ops

Labels = tuple[int, ...]
"""A number for each axis. The axes of an ellipsis count from -1 at its last."""

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Plan(NamedTuple):
    """Axes of length 1 are left out of it, which makes them broadcast."""

    terms: list[Labels]
    output: Labels
    lengths: dict[int, int]
    path: list[tuple[int, ...]]
    shape: Shape
    """Of the result."""


def _labels(term: str, rank: int, what: str) -> Labels:
    if (match := _TERM.fullmatch(term)) is None:
        raise ValueError(f"einsum: subscripts has {term!r} for {what}, but takes letters and one '...'")
    hidden = rank - len(match[1] + match[3])
    if hidden < 0 or (hidden and not match[2]):
        raise ValueError(f"einsum: subscripts has {term!r} for {what}, which has {rank} axes")
    return *map(ord, match[1]), *range(-hidden, 0), *map(ord, match[3])


def _parsed(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[Labels], Labels]:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    if len(texts := given.split(",")) != len(shapes):
        raise ValueError(f"einsum: subscripts names {len(texts)} operands, but there are {len(shapes)}")
    terms = [_labels(text, len(shape), f"operand {k}") for k, (text, shape) in enumerate(zip(texts, shapes))]
    counts = collections.Counter([label for term in terms for label in term])
    if not arrow:
        return terms, tuple(sorted(label for label in counts if label < 0 or counts[label] == 1))
    output = _labels(wanted, sum(map(str.isalpha, wanted)) + sum(label < 0 for label in counts), "the result")
    if len(set(output)) < len(output) or not counts.keys() >= set(output):
        raise ValueError(f"einsum: subscripts has {wanted!r} for the result, with a repeated or a new letter")
    return terms, output


@functools.lru_cache(maxsize=1024)
def _plan(subscripts: str, shapes: tuple[Shape, ...]) -> _Plan:
    terms, output = _parsed(subscripts, shapes)
    lengths: dict[int, int] = {}
    for term, shape in zip(terms, shapes):
        own = dict(zip(term, shape))
        for label, length in zip(term, shape):
            if own[label] != length or (length != 1 and lengths.setdefault(label, length) != length):
                axis = repr(chr(label)) if label > 0 else "'...'"
                raise ValueError(f"einsum: the operands, of shapes {list(shapes)}, disagree along {axis}")
    terms = [tuple([label for label, length in zip(*pair) if length != 1]) for pair in zip(terms, shapes)]
    numbers, kept = {label: k for k, label in enumerate(lengths)}, tuple(filter(lengths.__contains__, output))
    models: list[Any] = []
    for term in terms:
        models += (
            np.broadcast_to(False, [lengths[label] for label in term]),
            [numbers[label] for label in term],
        )
    search = "optimal" if len(terms) < 5 else "greedy", 2**62  # with no limit on memory
    path = np.einsum_path(*models, [numbers[label] for label in kept], optimize=search)[0][1:]
    return _Plan(terms, kept, lengths, path, tuple([lengths.get(label, 1) for label in output]))


def _grouped(x: Any, term: Labels, groups: list[Labels], lengths: dict[int, int]) -> Any:
    """`x` with one axis for each group of its labels."""
    order = [term.index(label) for group in groups for label in group]
    x = x if order == sorted(order) else transpose(x, order)
    return _with_shape(x, tuple([math.prod(map(lengths.__getitem__, group)) for group in groups]))


def _with_shape(x: Any, shape: Shape) -> Any:
    return x if tuple(x.shape) == shape else reshape(x, shape)


def _simplified(x: Any, term: Labels, needed: set[int], lengths: dict[int, int]) -> tuple[Any, Labels]:
    """`x` on the diagonal of each repeated label, and summed along the labels that are not `needed`."""
    while repeated := [label for label in term if term.count(label) > 1]:
        label = repeated[0]
        first = term.index(label)
        pair = first, term.index(label, first + 1)
        others = [axis for axis in range(len(term)) if axis not in pair]
        square = reshape(transpose(x, [*others, *pair]), (*[x.shape[k] for k in others], lengths[label] ** 2))
        x, term = (
            index(square, (..., slice(None, None, lengths[label] + 1))),
            (*[term[k] for k in others], label),
        )
    if summed := tuple([axis for axis, label in enumerate(term) if label not in needed]):
        x, term = ops.sum(x, summed), tuple(filter(needed.__contains__, term))
    return x, term


def _product(left: Any, right: Any, needed: set[int], plan: _Plan) -> tuple[Any, Labels]:
    """The product of two operands, each with its labels."""
    lengths, rank = plan.lengths, lambda label: plan.output.index(label) if label in plan.output else -1
    a, ours = _simplified(left[0], left[1], needed | set(right[1]), lengths)
    b, theirs = _simplified(right[0], right[1], needed | set(ours), lengths)
    batch = tuple(sorted([label for label in ours if label in theirs and label in needed], key=rank))
    inner = tuple([label for label in ours if label not in needed])
    rows, columns = (
        tuple([label for label in one if label not in other])
        for one, other in ((ours, theirs), (theirs, ours))
    )
    if rows and columns and rank(rows[0]) > rank(columns[0]) >= 0:  # this spares transposing the result
        a, ours, rows, b, theirs, columns = b, theirs, columns, a, ours, rows
    a, b = (
        _grouped(a, ours, [batch, rows, inner], lengths),
        _grouped(b, theirs, [batch, inner, columns], lengths),
    )
    if not inner:
        y = ops.multiply(a, b)
    else:
        y = (
            ops.matmul(a, b)
            if rows or columns or not batch
            else ops.sum(ops.multiply(a, reshape(b, a.shape)), 2)
        )
    term = batch + rows + columns
    return _with_shape(y, tuple(map(lengths.__getitem__, term))), term


def _operand(position: int, x: Any) -> Any:
    if type(x) is np.ndarray or foreign_handler([x]) is None:
        try:
            converted = as_array(f"operand {position}", x)
        except Rejected as rejected:
            raise rejected.named("einsum") from None
        return staged(converted) if type(converted) is np.ndarray else x
    return x if hasattr(x, "shape") else transpose(transpose(x))  # a sequence of traced arrays


def einsum(subscripts: str, *operands: Any, out: Any = None) -> Any:
    """A sum of products of the `operands`, in the notation of `numpy.einsum`.

    ::

        einsum("ij,jk->ik", a, b)[i, k] = Σ_j a[i, j] b[j, k]

    Axes of length 1 broadcast. The operands are contracted in pairs by `matmul`, in the order that
    `numpy.einsum_path` finds. It cannot be called inside ``@njit`` code.

    Examples
    --------
    >>> einsum("ij,j->i", [[1.0, 2.0], [3.0, 4.0]], [1.0, 1.0])
    array([3., 7.])
    """
    if not isinstance(subscripts, str):
        raise TypeError(f"einsum: subscripts must be a string, not a {type(subscripts).__name__}")
    arrays = [_operand(*pair) for pair in enumerate(operands)]
    plan = _plan(subscripts, tuple([tuple(x.shape) for x in arrays]))
    pending = [
        (_with_shape(x, tuple(map(plan.lengths.__getitem__, term))), term)
        for x, term in zip(arrays, plan.terms)
    ]
    for step in plan.path:
        first, *others = [pending[k] for k in sorted(step)]
        pending = [pair for k, pair in enumerate(pending) if k not in step]
        while others:
            second, *others = others
            first = _product(
                first, second, set(plan.output).union(*[term for _, term in pending + others]), plan
            )
        pending.append(first)
    y, term = _simplified(*pending[0], set(plan.output), plan.lengths)
    y = _with_shape(_grouped(y, term, [(label,) for label in plan.output], plan.lengths), plan.shape)
    if len(arrays) > 1 and term == plan.output and plan.shape and out is None:
        return y
    if out is not None and tuple(getattr(out, "shape", plan.shape)) != plan.shape:
        raise ValueError(f"einsum: out has shape {tuple(out.shape)}, but must have shape {plan.shape}")
    return ops.multiply(y, 1.0, out=out)  # a floating array of its own, in C order


def einsum_backward(grad: Any, subscripts: str, *operands: Any, out: Any = None) -> Any:
    """The gradients of `einsum`: bare for one operand, else a tuple.

    The result is linear in each operand. So its gradient is the sum of products of `grad` and the other
    operands, repeated along the axes that only it has, and summed along those that it was broadcast on.

    Examples
    --------
    >>> einsum_backward(1.0, "i,i", [2.0, 2.0], [2.0])
    (array([2., 2.]), array([4.]))
    """
    arrays = read_all([ops.multiply(_operand(*pair), 1.0) for pair in enumerate(operands)])
    result, pullback = tree_vjp(lambda traced: read_all(einsum(subscripts, *map(expose, traced))), arrays)
    if tuple(np.shape(grad)) != tuple(result.shape):
        raise ValueError(
            f"einsum_backward: grad has shape {np.shape(grad)}, but must have shape {result.shape}"
        )
    gradients = map_leaves(expose, pullback(read_all(ops.multiply(grad, 1.0))))
    targets = [None] * len(gradients) if out is None else out if isinstance(out, tuple | list) else [out]
    if len(targets) != len(gradients) or any(
        y is not None and y.shape != g.shape for y, g in zip(targets, gradients)
    ):
        raise ValueError("einsum_backward: out must have an array of its shape, or None, for each operand")
    found = [ops.multiply(gradient, 1.0, out=y) for gradient, y in zip(gradients, targets)]
    return tuple(found) if len(found) > 1 else found[0]


vars(einsum)["backward"] = einsum_backward
