"""`vjp`, `grad` and `value_and_grad`, and users' own forward and backward pairs."""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._compiler.nested import leaves, map_leaves
from .._dispatch.records import OPS
from .libraries import NUMPY, library_of
from .shapes import SHAPE_FUNCTIONS
from .tape import Tape, Traced, full, innermost, is_floating

AnyFunction = Callable[..., Any]


def _as_array(x: Any) -> Any:
    """A leaf of an input or a gradient as an array, if it is data at all."""
    if type(x) is np.ndarray or isinstance(x, Traced | np.generic | np.ma.MaskedArray):
        return x
    if type(x) is float:
        return np.float64(x)
    return np.asarray(x) if library_of(x) is NUMPY and hasattr(x, "__array__") else x


def _run(f: AnyFunction, inputs: Any) -> tuple[Tape, Any, Any]:
    """Call ``f(inputs)`` on a new tape. Gives the tape, the traced inputs and the traced result."""
    tape = Tape()
    traced = map_leaves(lambda x: tape.trace(_as_array(x)), inputs)
    try:
        return tape, traced, f(map_leaves(lambda x: x, traced))  # f may change its own copy of a list
    finally:
        tape.recording = False


def _gradients(tape: Tape, traced: Any, totals: dict[int, Any], keep: bool) -> Any:
    def gradient_of(x: Any) -> Any:
        if (slot := tape.slot_of(x)) is None:
            return None
        if (gradient := totals.get(slot)) is None:
            gradient = full(x.shape, 0, x)
        if isinstance(x.value, np.generic) and type(gradient) is np.ndarray:
            return gradient[()]
        return np.asarray(gradient) if type(x.value) is np.ndarray and np.isscalar(gradient) else gradient

    tape.sweep(totals, keep)
    return map_leaves(gradient_of, traced)


def _paired(tree: Any, grad: Any) -> list[tuple[Any, Any]]:
    """Each leaf of `tree` with what `grad` holds in its place. A part of `grad` may be None."""
    if grad is None:
        return []
    if isinstance(tree, dict):
        if not isinstance(grad, dict) or grad.keys() != tree.keys():
            raise ValueError(f"pullback: grad must be a dict with the result's keys, {list(tree)}")
        return [pair for key in tree for pair in _paired(tree[key], grad[key])]
    if isinstance(tree, list | tuple):
        if not isinstance(grad, list | tuple) or len(grad) != len(tree):
            raise ValueError(f"pullback: grad must have one entry for each of the {len(tree)} results")
        return [pair for parts in zip(tree, grad) for pair in _paired(*parts)]
    return [(tree, grad)]


def tree_vjp(f: AnyFunction, inputs: Any) -> tuple[Any, AnyFunction]:
    """`vjp` of a function of one tree. The pullback gives a tree like it."""
    tape, traced, result = _run(f, inputs)

    def pullback(grad: Any) -> Any:
        totals: dict[int, Any] = {}
        for y, upstream in _paired(result, grad):
            if (slot := tape.slot_of(y)) is not None:
                if type(upstream) in (int, float):
                    upstream = full((), upstream, y)
                upstream = np.asarray(upstream) if isinstance(upstream, list | tuple) else _as_array(upstream)
                if upstream.shape != y.shape:
                    raise ValueError(
                        f"pullback: grad has shape {upstream.shape}, but the result has {y.shape}"
                    )
                tape.accumulate(totals, slot, upstream)
        return _gradients(tape, traced, totals, keep=True)

    return map_leaves(tape.unwrap, result), pullback


def vjp(f: AnyFunction, /, *args: Any, **kwargs: Any) -> tuple[Any, AnyFunction]:
    """Call `f`, and give ``(result, pullback)``.

    For an op, ``pullback(grad, out=None)`` returns what the op's backward does, and reuses what the
    forward computed. For another function, ``pullback(grad)`` returns a gradient for each positional
    argument: bare for one, else a tuple, with None for what is not floating.

    A pullback may be called many times. It refers to the arguments and the result, so leave those
    unchanged until it has run.

    Examples
    --------
    >>> y, pullback = vjp(numbaops.softmax, np.zeros(2))
    >>> pullback(np.array([1.0, 0.0]))
    array([ 0.25, -0.25])
    >>> y, pullback = vjp(lambda x: x[::-1], np.zeros(2))
    >>> pullback(np.array([1.0, 0.0]))
    array([0., 1.])
    """
    try:
        record = OPS[f]
    except (KeyError, TypeError):
        return _function_vjp(f, args, kwargs)
    if record.backward is None:
        raise TypeError(f"vjp: {record.name} has no gradient")
    if record.saving is None:
        result = f(*args, **kwargs)
    else:
        result, kwargs["saved"] = record.saving.public(*args, **kwargs)
    kwargs.pop("out", None)
    backward = record.backward.public

    def pullback(grad: Any, out: Any = None) -> Any:
        return backward(grad, *args, out=out, **kwargs)

    return result, pullback


def _function_vjp(f: AnyFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, AnyFunction]:
    if not callable(f):
        raise TypeError(f"vjp: f must be a function, not {f!r}")
    if len(args) == 1 or (args and f in SHAPE_FUNCTIONS):
        return tree_vjp(lambda x: f(x, *args[1:], **kwargs), args[0])
    return tree_vjp(lambda inputs: f(*inputs, **kwargs), args)


def value_and_grad(f: AnyFunction, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> AnyFunction:
    """Make a function that gives ``(f(...), gradient)``, for an `f` with a scalar result.

    The gradient is for the positional argument at `argnums`, or a tuple for a sequence of them. An
    argument may be nested lists, tuples and dicts of arrays, and its gradient has the same form. With
    `has_aux`, `f` returns ``(scalar, anything)``, and that pair is the value.

    Examples
    --------
    >>> value_and_grad(lambda p: numbaops.softmax(p["w"])[0])({"w": np.zeros(2)})
    (np.float64(0.5), {'w': array([ 0.25, -0.25])})
    """
    several = isinstance(argnums, Sequence)
    positions = [operator.index(i) for i in (argnums if isinstance(argnums, Sequence) else [argnums])]

    @functools.wraps(f, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if len({i % len(args) for i in positions if -len(args) <= i < len(args)}) != len(positions):
            raise TypeError(
                f"grad: argnums {argnums} must name distinct ones of {len(args)} positional arguments"
            )

        def call(inputs: list[Any]) -> Any:
            for x in leaves(inputs):
                if x is not None and not isinstance(x, Traced):
                    found = f"dtype {x.dtype}" if hasattr(x, "dtype") else f"type {type(x).__name__}"
                    raise TypeError(f"grad: an input has {found}, but only floats have gradients")
            arguments = list(args)
            for i, x in zip(positions, inputs):
                arguments[i] = x
            return f(*arguments, **kwargs)

        tape, traced, result = _run(call, [args[i] for i in positions])
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(f"grad: with has_aux, f must return (scalar, aux), not a {type(result).__name__}")
        y = _as_array(result[0] if has_aux else result)
        if not is_floating(y) or y.shape != ():
            found = f"{y.dtype} of shape {y.shape}" if hasattr(y, "dtype") else f"a {type(y).__name__}"
            raise TypeError(f"grad: f must return a floating scalar, not {found}")
        totals = {} if tape.slot_of(y) is None else {y.slot: full((), 1, y)}
        gradients = _gradients(tape, traced, totals, keep=False)
        return map_leaves(tape.unwrap, result), tuple(gradients) if several else gradients[0]

    return differentiated


def grad(f: AnyFunction, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> AnyFunction:
    """`value_and_grad` without the value. With `has_aux` the function gives ``(gradient, aux)``.

    Nest it for second derivatives.

    Examples
    --------
    >>> grad(lambda x: numbaops.log_softmax(x)[0])(np.zeros(2))
    array([ 0.5, -0.5])
    """
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def differentiable(forward: AnyFunction, backward: AnyFunction) -> AnyFunction:
    """Join your own `forward` and `backward` into a function that `grad` and `vjp` can go through.

    `forward` takes plain arrays, and returns one or a tuple. ``backward(grad, *args, **kwargs)`` takes
    the upstream gradient and then the same arguments, as an op's does. It returns the gradient of the
    first argument, or a tuple for the leading ones. It has a second derivative if it is made of ops.

    Examples
    --------
    >>> straight_through = differentiable(np.round, lambda grad, x: grad)
    >>> value_and_grad(straight_through)(1.75)
    (np.float64(2.0), np.float64(1.0))
    """
    name = getattr(forward, "__name__", "forward")

    @functools.wraps(forward, updated=())
    def paired_up(*args: Any, **kwargs: Any) -> Any:
        if innermost(kwargs.values()):
            bound = inspect.signature(forward).bind(*args, **kwargs)
            args, kwargs = bound.args, bound.kwargs
            if innermost(kwargs.values()):
                raise TypeError(f"{name}: a traced array must be given by position")
        if innermost(leaves([x for x in args if not isinstance(x, Traced)])):
            raise TypeError(f"{name}: a traced array must be an argument of its own, not in a container")
        if (tape := innermost(args)) is None:
            return forward(*args, **kwargs)
        sources, values = [tape.slot_of(x) for x in args], [tape.unwrap(x) for x in args]
        result = map_leaves(_as_array, paired_up(*values, **kwargs))
        parts = result if type(result) is tuple else (result,)
        if any(isinstance(y, list | tuple | dict) for y in parts):
            raise TypeError(f"{name} must return an array or a plain tuple of arrays, not {result!r}")
        if any(isinstance(y, Traced) and y.tape.level >= tape.level for y in parts):
            raise TypeError(f"{name} uses a traced array that is not one of its arguments")

        def pullback(grad: Any) -> list[Any]:
            if type(grad) is tuple:
                grad = tuple(
                    full(y.shape, 0, y) if g is None and is_floating(y) else g for g, y in zip(grad, result)
                )
            given = backward(grad, *values, **kwargs)
            gradients = [_as_array(g) for g in (given if isinstance(given, tuple | list) else [given])]
            for i, (slot, x) in enumerate(zip(sources, values)):
                found = getattr(gradients[i], "shape", None) if i < len(gradients) else None
                if slot is not None and found != x.shape:
                    gave = "no gradient" if found is None else f"a gradient of shape {found}"
                    raise ValueError(f"{name}: backward gave {gave} for argument {i}, of shape {x.shape}")
            return gradients

        return tape.record(result, sources, pullback)

    return paired_up
