"""Both of JAX's modes from a backward alone.

A call's tangents are a linear primitive whose transpose is the backward, so reverse mode runs just that.
Forward mode evaluates the primitive, as the gradient of the backward with respect to its upstream gradient.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from .._compiler.nested import leaves, map_leaves

Values = Sequence[Any]

_TANGENTS = Primitive("numbaops_tangents")
"""It takes `count` residuals, then the tangents. Its transpose is ``transposed(residuals, grads)``."""
_TANGENTS.multiple_results = True


def _is_floating(x: Any) -> bool:
    return hasattr(x, "dtype") and jnp.issubdtype(x.dtype, jnp.floating)


def tangents_of(
    results: Values, tangents: Values, kept: Any, backward: Callable[[Any, Values], Values]
) -> list[Any]:
    """The tangent of each of a call's `results`.

    ``backward(kept, grads)`` gives a gradient for each of `tangents`. It must get all tracers through `kept`.
    """
    floating = [k for k, y in enumerate(results) if _is_floating(y)]
    count, specs = len(results), [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in tangents]
    form = map_leaves(lambda x: ... if isinstance(x, jax.Array) else x, kept)

    def transposed(residuals: Values, grads: Values) -> list[Any]:
        remaining, given = iter(residuals), dict(zip(floating, grads))
        found = backward(
            map_leaves(lambda x: next(remaining) if x is ... else x, form),
            [given.get(k) for k in range(count)],
        )
        return [
            jnp.zeros(x.shape, x.dtype) if y is None else jnp.asarray(y, x.dtype)
            for x, y in zip(specs, found)
        ]

    residuals = [x for x in leaves(kept) if isinstance(x, jax.Array)]
    shapes = tuple([(results[k].shape, results[k].dtype) for k in floating])
    found = (
        _TANGENTS.bind(*residuals, *tangents, transposed=transposed, count=len(residuals), shapes=shapes)
        if tangents and floating
        else []
    )
    by_position = dict(zip(floating, found))
    return [by_position[k] if k in by_position else zero_for(y) for k, y in enumerate(results)]


def zero_for(y: Any) -> Any:
    return jnp.zeros_like(y) if _is_floating(y) else np.zeros(np.shape(y), jax.dtypes.float0)


def is_moving(tangent: Any) -> bool:
    return (
        tangent is not None and not isinstance(tangent, SymbolicZero) and tangent.dtype != jax.dtypes.float0
    )


def _evaluated(*operands: Any, transposed: Any, count: int, shapes: Any) -> list[Any]:
    _, pullback = jax.vjp(
        lambda grads: transposed(operands[:count], grads), [jnp.ones(*spec) for spec in shapes]
    )
    return pullback(list(operands[count:]))[0]


def _transpose(cotangents: Values, *operands: Any, transposed: Any, count: int, shapes: Any) -> list[Any]:
    grads = [None if type(x) is ad.Zero else x for x in cotangents]
    if all(grad is None for grad in grads):
        return [None] * len(operands)
    found = transposed(operands[:count], grads)
    return [None] * count + [
        y if ad.is_undefined_primal(x) else None for x, y in zip(operands[count:], found)
    ]


def _jvp(operands: Values, tangents: Values, **parameters: Any) -> tuple[Any, Any]:
    moving = [k for k, x in enumerate(tangents) if type(x) is not ad.Zero and is_moving(x)]

    def evaluated(*moved: Any) -> Any:
        new = dict(zip(moving, moved))
        return _evaluated(*[new.get(k, x) for k, x in enumerate(operands)], **parameters)

    _, found = jax.jvp(evaluated, [operands[k] for k in moving], [tangents[k] for k in moving])
    return _TANGENTS.bind(*operands, **parameters), found


def _batched(operands: Values, axes: Values, transposed: Any, count: int, shapes: Any) -> tuple[Any, Any]:
    size = next(x.shape[axis] for x, axis in zip(operands, axes) if axis is not None)
    tangents = [
        jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(operands[count:], axes[count:])
    ]

    def for_all(residuals: Values, grads: Values) -> list[Any]:
        return jax.vmap(transposed, (list(axes[:count]), 0))(list(residuals), list(grads))

    stacked = tuple([((size, *shape), dtype) for shape, dtype in shapes])
    return _TANGENTS.bind(*operands[:count], *tangents, transposed=for_all, count=count, shapes=stacked), [
        0
    ] * len(shapes)


_TANGENTS.def_impl(_evaluated)
_TANGENTS.def_abstract_eval(lambda *_, shapes, **others: [jax.core.ShapedArray(*spec) for spec in shapes])
mlir.register_lowering(_TANGENTS, mlir.lower_fun(_evaluated, multiple_results=True))
ad.primitive_jvps[_TANGENTS], ad.primitive_transposes[_TANGENTS] = _jvp, _transpose
batching.primitive_batchers[_TANGENTS] = _batched
