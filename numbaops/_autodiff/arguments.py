"""How a transform hands arguments to the user's function: as immutable values inside, as arrays outside."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._compiler.nested import leaves, map_leaves
from .._dispatch.packed import holds_packed_weight
from .guards import Guard
from .mutable import Mutable, as_constant, read_all, staged, tracing
from .numba_source import as_python
from .primitives import astype
from .pullbacks import AnyFunction
from .tape import Abstract, Traced


def positions_in(argnums: int | Sequence[int]) -> int | tuple[int, ...]:
    return tuple(map(operator.index, argnums)) if isinstance(argnums, Sequence) else operator.index(argnums)


def chosen(transform: str, argnums: int | tuple[int, ...], args: Sequence[Any]) -> tuple[int, ...]:
    """`argnums` as a tuple, checked against a call's arguments."""
    positions = argnums if isinstance(argnums, tuple) else (argnums,)
    if len({k % len(args) for k in positions if -len(args) <= k < len(args)}) != len(positions):
        raise TypeError(
            f"{transform}: argnums {argnums} must name distinct ones of {len(args)} positional arguments"
        )
    return positions


def entered(guard: Guard, inputs: Any) -> Any:
    """The arguments to transform, as values that stay as they are."""
    is_tracing = bool(tracing())

    def value_of(x: Any) -> Any:
        if type(x) is np.ndarray and not is_tracing:
            return guard.keep("an argument", x)
        if is_tracing and isinstance(x, float | np.floating | np.ndarray):
            x = staged(np.asanyarray(x))
        if not isinstance(x, Mutable):
            return guard.keep("an argument", as_constant(x))
        value = x.read()
        return astype(value, value.dtype) if getattr(value, "is_weak", False) else value

    return map_leaves(value_of, inputs)


def as_arguments(given: Any, traced: Any) -> Any:
    """The `traced` values as arrays that `f` may write to, with the memory order of those `given`."""
    originals = iter(leaves(given))

    def argument(x: Any) -> Any:
        original = next(originals)
        if not isinstance(x, Abstract):
            return x
        if type(original) is np.ndarray:
            return Mutable.kind(x).laid_out_like(original)
        if isinstance(original, Mutable):
            return Mutable.kind(x, original.is_scalar).laid_out_like(original.layout)
        return Mutable.kind(x, isinstance(original, float | np.generic))

    return map_leaves(argument, traced)


def on_values(
    f: AnyFunction, args: Sequence[Any], kwargs: Any, positions: Sequence[int], only_floats: str = ""
) -> AnyFunction:
    """`f` as a function of a list of its arguments at `positions`, on immutable values.

    A transform that takes `only_floats` there gives its name.
    """

    def call(inputs: list[Any]) -> Any:
        for x in leaves(inputs) if only_floats else ():
            if x is not None and not isinstance(x, Traced):
                found = f"dtype {x.dtype}" if hasattr(x, "dtype") else f"type {type(x).__name__}"
                hint = ". Pass a PackedWeight as another argument" * holds_packed_weight(inputs)
                raise TypeError(f"{only_floats}: an input has {found}, but only floats have gradients{hint}")
        arguments = list(args)
        for k, x in zip(positions, as_arguments([args[k] for k in positions], inputs)):
            arguments[k] = x
        return read_all(as_python(f)(*arguments, **kwargs))

    return call
