"""`vjp`, `grad` and `value_and_grad`."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar, overload

import numpy as np

from .._compiler.nested import leaves, map_leaves
from .._dispatch.records import OPS
from .._ops.elementwise.user import Elementwise
from .arguments import chosen, entered, on_values, positions_in
from .callables import Gradient, GradientAndAux, Transformed, ValueAndGradient
from .contraction import einsum
from .derivatives import SHAPES_ALONE
from .guards import SAMPLED, Guard, changed, checksum
from .mutable import Mutable, expose, read_all, staged, tracing
from .primitives import duplicate
from .pullbacks import AnyFunction, as_data, gradients, is_fixed, run, tree_vjp
from .recording import apart_from_integers
from .shapes import SHAPE_FUNCTIONS
from .tape import full, is_floating

Result = TypeVar("Result")


def vjp(f: AnyFunction, /, *args: Any, **kwargs: Any) -> tuple[Any, AnyFunction]:
    """Call `f`, and give ``(result, pullback)``.

    For an op, ``pullback(grad, out=None)`` returns what the op's backward does, and reuses what the
    forward computed. For another function, ``pullback(grad)`` returns a gradient for each positional
    argument: bare for one, else a tuple, with None for what is not floating.

    A pullback may be called many times. It refers to the arguments and the result, so leave those
    unchanged until it has run: it raises if it finds that they were not.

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
        if not isinstance(f, Elementwise):
            return _function_vjp(f, args, kwargs)
        record = f.record
    if tracing():
        args, kwargs = map_leaves(staged, (args, kwargs))
    if record.backward is None:
        raise TypeError(f"vjp: {record.name} has no gradient")
    called = f if record.saving is None else record.saving.public
    if kwargs.get("out") is None:
        result = called(*args, **kwargs)
    else:
        inputs = _apart_from(kwargs["out"], (args, kwargs | {"out": None}))
        result, (args, kwargs) = called(*args, **kwargs), inputs
    if record.saving is not None:
        result, saved = result
        kwargs["saved"] = apart_from_integers(saved, result) if type(result) is tuple else saved
    kwargs.pop("out", None)
    backward = vars(f)["backward"]
    for x in args:
        if type(x) is not np.ndarray and isinstance(x, Mutable | list):
            args, kwargs = map_leaves(
                lambda x: x.kind(x.read()) if isinstance(x, Mutable) else x, (args, kwargs)
            )
            break
    held = () if record.key in SHAPES_ALONE else (args, *kwargs.values())
    expected = checksum.entry(id(held), SAMPLED) if held else 0

    def pullback(grad: Any, out: Any = None) -> Any:
        if held and checksum.entry(id(held), SAMPLED) != expected:
            changed(record.name, "an argument or the result")
        return backward(grad, *args, out=out, **kwargs)

    return result, pullback


def _apart_from(out: Any, inputs: Any) -> Any:
    """`inputs`, with copies of the arrays that `out` may overwrite."""
    targets = [y for y in leaves(out) if y is not None]

    def kept(x: Any) -> Any:
        if isinstance(x, Mutable):
            return x.kind(x.read())
        if not hasattr(x, "shape") or isinstance(x, type | np.generic):
            return x
        on_host = all(isinstance(array, np.ndarray) for array in (x, *targets))
        return x if on_host and not any(np.may_share_memory(x, y) for y in targets) else duplicate(x)

    return map_leaves(kept, inputs)


def _function_vjp(f: AnyFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, AnyFunction]:
    if not callable(f):
        raise TypeError(f"vjp: f must be a function, not {f!r}")
    guard, count = Guard("vjp", SAMPLED), 1 if args and f in SHAPE_FUNCTIONS else len(args)
    positions = range(f is einsum, count)
    result, pull = tree_vjp(
        on_values(f, args, kwargs, positions), entered(guard, [args[k] for k in positions])
    )

    def pullback(grad: Any) -> Any:
        guard.check()
        found = map_leaves(expose, pull(read_all(grad)))
        return found[0] if len(found) == 1 else tuple(found)

    # The last steps may have saved the result.
    return map_leaves(lambda y: expose(y) if is_fixed(y) else duplicate(y), result), pullback


@overload
def value_and_grad(
    f: Callable[..., Result], argnums: Literal[0] = 0, has_aux: bool = False
) -> ValueAndGradient[Result]: ...
@overload
def value_and_grad(
    f: Callable[..., Result], argnums: int | Sequence[int], has_aux: bool = False
) -> Callable[..., tuple[Result, Any]]: ...
def value_and_grad(f: AnyFunction, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> AnyFunction:
    """Make a function that gives ``(f(...), gradient)``, for an `f` with a scalar result.

    The gradient is for the positional argument at `argnums`, or a tuple for a sequence of them. An
    argument may be nested lists, tuples, dicts and dataclasses of arrays, and its gradient has the same
    form. With `has_aux`, `f` returns ``(scalar, anything)``, and that pair is the value.

    Examples
    --------
    >>> value_and_grad(lambda p: numbaops.softmax(p["w"])[0])({"w": np.zeros(2)})
    (np.float64(0.5), {'w': array([ 0.25, -0.25])})
    """
    return Transformed(_value_and_grad, f, positions_in(argnums), has_aux)


def _value_and_grad(f: AnyFunction, argnums: Any, has_aux: bool, /, *args: Any, **kwargs: Any) -> Any:
    positions, guard = chosen("grad", argnums, args), Guard("grad", SAMPLED)
    call = on_values(f, args, kwargs, positions, only_floats="grad")
    tape, traced, result = run(call, entered(guard, [args[k] for k in positions]))
    guard.check()
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(f"grad: with has_aux, f must return (scalar, aux), not a {type(result).__name__}")
    y = as_data(result[0] if has_aux else result)
    if not is_floating(y) or y.shape != ():
        found = f"{y.dtype} of shape {y.shape}" if hasattr(y, "dtype") else f"a {type(y).__name__}"
        raise TypeError(f"grad: f must return a floating scalar, not {found}")
    totals = {} if tape.slot_of(y) is None else {y.slot: full((), 1, y)}
    found = map_leaves(expose, gradients(tape, traced, totals, keep=False))
    value = map_leaves(lambda y: expose(tape.unwrap(y)), result)
    return value, tuple(found) if type(argnums) is tuple else found[0]


@overload
def grad(f: AnyFunction, argnums: Literal[0] = 0, has_aux: Literal[False] = False) -> Gradient: ...
@overload
def grad(f: AnyFunction, argnums: Literal[0] = 0, *, has_aux: Literal[True]) -> GradientAndAux: ...
@overload
def grad(f: AnyFunction, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> AnyFunction: ...
def grad(f: AnyFunction, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> AnyFunction:
    """`value_and_grad` without the value. With `has_aux` the function gives ``(gradient, aux)``.

    Nest it for second derivatives. An ``@njit`` function is differentiated through its Python source.

    Examples
    --------
    >>> grad(lambda x: numbaops.log_softmax(x)[0])(np.zeros(2))
    array([ 0.5, -0.5])
    """
    return Transformed(_grad, f, positions_in(argnums), has_aux)


def _grad(f: AnyFunction, argnums: Any, has_aux: bool, /, *args: Any, **kwargs: Any) -> Any:
    value, found = _value_and_grad(f, argnums, has_aux, *args, **kwargs)
    return (found, value[1]) if has_aux else found
