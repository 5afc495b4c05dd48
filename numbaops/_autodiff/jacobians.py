"""Forward mode, and the derivatives of functions with many results."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._compiler.nested import leaves, map_leaves
from .arguments import chosen, entered, on_values, positions_in
from .batches import spread
from .callables import Transformed
from .guards import SAMPLED, Guard
from .mutable import expose
from .primitives import astype, concatenate, duplicate, reshape, transpose
from .pullbacks import AnyFunction, as_data, paired, pushforward, tree_vjp
from .tape import Abstract, Batch, Batched, full, is_floating, upload
from .transforms import grad

MOST_AT_ONCE = 1 << 22
"""How many elements of a Jacobian one pass computes, which bounds the memory of its intermediate values."""


def jvp(f: AnyFunction, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """``(f(*primals), tangent)``: the result, and how it changes as the `primals` move along `tangents`.

    Each is a tuple with an entry for each argument of `f`. A tangent that is None means zeros.

    Examples
    --------
    >>> jvp(lambda x, y: x * y, (3.0, 2.0), (1.0, 0.5))
    (np.float64(6.0), np.float64(3.5))
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp: primals and tangents must be tuples, with an entry for each argument of f")
    if len(primals) != len(tangents):
        raise ValueError(f"jvp: there are {len(primals)} primals, but {len(tangents)} tangents")
    guard = Guard("jvp", SAMPLED)
    moving = [k for k, tangent in enumerate(tangents) if tangent is not None]
    inputs, directions = (entered(guard, [given[k] for k in moving]) for given in (primals, tangents))
    for x, direction in paired(inputs, directions, "jvp: a tangent", "its primal"):
        if not is_floating(as_data(x)):
            raise TypeError("jvp: a primal is not floating, so its tangent must be None")
        if np.shape(direction) != np.shape(x):
            raise ValueError(
                f"jvp: a tangent has shape {np.shape(direction)}, but its primal has {np.shape(x)}"
            )
    result, pull = tree_vjp(on_values(f, primals, {}, moving), inputs)
    tangent = pushforward(result, pull)(directions)
    guard.check()
    return map_leaves(expose, (result, tangent))


def hvp(f: AnyFunction, x: Any, v: Any) -> Any:
    """The Hessian of the scalar `f` at `x`, times `v`, for the cost of a few gradients.

    Examples
    --------
    >>> hvp(lambda x: (x**3).sum(), np.array([1.0, 2.0]), np.ones(2))
    array([ 6., 12.])
    """
    guard = Guard("hvp", SAMPLED)
    (point, direction) = entered(guard, (x, v))
    for leaf, part in paired(point, direction, "hvp: v", "x"):
        if np.shape(part) != np.shape(leaf):
            raise ValueError(f"hvp: v has shape {np.shape(part)}, but x has {np.shape(leaf)}")
    _, pull = tree_vjp(on_values(grad(f), [x], {}, [0], only_floats="hvp"), [point])
    return map_leaves(expose, pull(direction)[0])  # the Hessian is its own transpose


def jacobian(f: AnyFunction, argnums: int | Sequence[int] = 0) -> AnyFunction:
    """Make a function that gives every derivative of `f`, in the shape ``result.shape + argument.shape``.

    For a result in containers, each of its arrays is replaced by its Jacobian. That has the containers of
    the argument, as a gradient does, and is a tuple if `argnums` is a sequence.

    Examples
    --------
    >>> jacobian(lambda x: x * x.sum())(np.array([1.0, 2.0]))
    array([[4., 1.],
           [2., 5.]])
    """
    return Transformed(_jacobian, f, positions_in(argnums))


def hessian(f: AnyFunction, argnums: int | Sequence[int] = 0) -> AnyFunction:
    """The `jacobian` of the `jacobian`. For a scalar `f`, its shape is ``argument.shape * 2``.

    Examples
    --------
    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 2.0]))
    array([[4., 2.],
           [2., 0.]])
    """
    return jacobian(jacobian(f, argnums), argnums)


def _jacobian(f: AnyFunction, argnums: Any, /, *args: Any, **kwargs: Any) -> Any:
    positions, guard = chosen("jacobian", argnums, args), Guard("jacobian", SAMPLED)
    inputs = map_leaves(as_data, entered(guard, [args[k] for k in positions]))
    result, pull = tree_vjp(on_values(f, args, kwargs, positions, only_floats="jacobian"), inputs)
    guard.check()
    result = map_leaves(as_data, result)
    for y in leaves(result):
        if y is not None and not is_floating(y):
            found = f"dtype {y.dtype}" if hasattr(y, "dtype") else f"type {type(y).__name__}"
            raise TypeError(f"jacobian: a result has {found}, but only floats have derivatives")
    blocks = _by_columns(inputs, result, pull) if 4 * _size(inputs) < _size(result) else None
    remaining = iter(blocks or _matrix(pull, result, inputs))

    def jacobian_of(y: Any) -> Any:
        row = iter(next(remaining))
        found = map_leaves(lambda x: None if x is None else _block(next(row), y, x), inputs)
        return tuple(found) if type(argnums) is tuple else found[0]

    return map_leaves(lambda y: None if y is None else jacobian_of(y), result)


def _arrays(tree: Any) -> list[Any]:
    return [x for x in leaves(tree) if x is not None]


def _size(tree: Any) -> int:
    return sum(math.prod(x.shape) for x in _arrays(tree))


def _block(matrix: Any, y: Any, x: Any) -> Any:
    block = reshape(matrix, (*y.shape, *x.shape))
    block = duplicate(block) if block.dtype == x.dtype else astype(block, x.dtype)
    return expose(block) if block.shape or isinstance(block, Abstract) else block[()]


def _by_columns(inputs: Any, result: Any, pull: AnyFunction) -> list[list[Any]] | None:
    """Forward mode, which takes a pass for each input. None if a backward has no derivative of its own."""
    try:
        columns = _matrix(pushforward(result, pull), inputs, result)
    except (NotImplementedError, TypeError):  # any other fault is raised again by the rows
        return None
    return [[transpose(block, (1, 0)) for block in row] for row in zip(*columns)]


def _matrix(linear: AnyFunction, source: Any, target: Any) -> list[list[Any]]:
    """For each array of `source` and each of `target`: the images under `linear` of unit vectors, as rows."""
    step = max(MOST_AT_ONCE // max(_size(source), _size(target), 1), 1)
    blocks = []
    for position, x in enumerate(leaves(source)):
        if x is None:
            continue
        size, passes = math.prod(x.shape), []
        for start in range(0, size or 1, step):
            batch, numbers = Batch(min(step, size - start)), iter(range(len(leaves(source))))
            units = full(x.shape, 1, x) if size == 1 else Batched(_units(x, start, batch.size), batch)
            images = linear(map_leaves(lambda _: units if next(numbers) == position else None, source))  # noqa: B023
            passes.append(
                [reshape(spread(batch, y), (batch.size, math.prod(y.shape))) for y in _arrays(images)]
            )
        blocks.append([concatenate(parts, 0) if len(parts) > 1 else parts[0] for parts in zip(*passes)])
    return blocks


def _units(x: Any, start: int, count: int) -> Any:
    units = upload(np.eye(count, math.prod(x.shape), start, np.float32).reshape(count, *x.shape), x)
    return astype(units, x.dtype)
