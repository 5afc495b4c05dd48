"""`differentiable`: a user's own forward and backward, as one function."""

import functools
import inspect
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, ParamSpec, TypeVar, overload

from numba.extending import typeof_impl

from .._compiler.nested import leaves, map_leaves
from .._compiler.static import type_of
from .._dispatch.convert import foreign_rank
from .._dispatch.records import new_handle
from .._lang.expressions import Symbol
from .compiled_pairs import in_compiled_code
from .flat_calls import FlatCall, Values, apply
from .mutable import Mutable, expose, read_all, staged, tracing
from .pullbacks import AnyFunction, as_data
from .tape import full, is_floating, is_live

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_ARRAY = object()


class Differentiable(Generic[Parameters, Result]):
    """A function made by `differentiable`."""

    __name__: str
    __qualname__: str

    def __init__(self, forward: AnyFunction, backward: AnyFunction, saves: bool) -> None:
        self.__name__ = self.__qualname__ = "forward"
        functools.update_wrapper(self, forward, updated=())
        self.forward, self.backward, self.saves = forward, backward, saves
        self.handle = new_handle(self)

        def rebuild() -> Any:
            return Differentiable(forward, backward, saves)

        # Pickle stores a function by name, and cloudpickle one of ``__main__`` by value.
        rebuild.__module__, rebuild.__qualname__ = self.__module__, f"{self.__qualname__}._rebuild"
        self._rebuild = rebuild

    def __call__(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return call(self, args, kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        if getattr(sys.modules.get(self.__module__), self.__qualname__, None) is self:
            return self._rebuild, ()  # it has replaced its forward under that name
        return Differentiable, (self.forward, self.backward, self.saves)

    def __repr__(self) -> str:
        return f"<differentiable {self.__name__}>"

    @functools.cached_property
    def dispatcher(self) -> Any:
        return in_compiled_code(self.forward, self.backward, self.saves)


typeof_impl.register(Differentiable)(lambda pair, context: type_of(pair.dispatcher))


def call(pair: Differentiable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call the forward, so that whatever differentiates the arguments will use the backward."""
    given = leaves((args, kwargs))
    if any(type(x) is Symbol for x in given):
        raise TypeError(f"a formula cannot use {pair!r}: make that an elementwise op, with define_backward")
    if not (tracing() or any(map(_is_foreign, given))):
        result = pair.forward(*args, **kwargs)
        return _split(pair, result)[0] if pair.saves else result
    if any(map(_may_need_gradient, leaves(kwargs))):
        bound = inspect.signature(pair.forward).bind(*args, **kwargs)
        args, kwargs = bound.args, bound.kwargs
    flat = _PairCall(pair, *read_all(map_leaves(staged, (args, kwargs))))
    return flat.result(apply(flat, flat.take_values()))


def _is_foreign(x: Any) -> bool:
    return foreign_rank(x.__class__) is not None


def _may_need_gradient(x: Any) -> bool:
    return is_live(x.read()) if isinstance(x, Mutable) else _is_foreign(x)


def _is_array(x: Any) -> bool:
    return hasattr(x, "shape") and not isinstance(x, type)


def _split(pair: Differentiable[..., Any], given: Any) -> tuple[Any, Any]:
    if not isinstance(given, tuple) or len(given) != 2:
        found = f"a tuple of {len(given)}" if isinstance(given, tuple) else f"a {type(given).__name__}"
        raise TypeError(f"{pair.__name__}: with saves=True it must return (result, saved), not {found}")
    return given


def _invoke(f: AnyFunction, args: Any, kwargs: Any) -> Any:
    """Call the user's `f` on immutable values. Under `jit`, the arrays that it closes over are traced too."""
    args, kwargs = map_leaves(expose, (args, kwargs))
    return read_all(
        trace.call_function(f, False, args, kwargs) if (trace := tracing()) else f(*args, **kwargs)
    )


class _PairCall(FlatCall):
    """One call of a pair. Its values are the arrays in its arguments.

    Its outputs are the leaves of the result, and then the other leaves of ``saved``. So a second derivative
    that depends on ``saved`` shows as a gradient for one of those.
    """

    has_rule = True

    def __init__(self, pair: Differentiable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.pair, self.template = pair, (args, kwargs)
        self.functions = pair.forward, pair.backward
        if trace := tracing():  # a replay cannot call the copies that a trace makes
            self.functions = tuple(map(trace.substitution.original, self.functions))
        super().__init__(pair.__name__, self._forward, self.functions[0])
        self.places: list[int | str] = []
        """For each value: the position of its argument, or why it can have no gradient."""
        for k, x in [*enumerate(args), (None, kwargs)]:
            reason = "be given by position" if k is None else "be an argument of its own, not in a container"
            self.places += [k if y is x and k is not None else reason for y in leaves(x) if _is_array(y)]
        self.result_form: Any = None
        self.saved_form: Any = None
        """Those two trees as the forward gave them, with the number of an output for each leaf."""

    def take_values(self) -> list[Any]:
        values = [x for x in leaves(self.template) if _is_array(x)]
        self.template = map_leaves(lambda x: _ARRAY if _is_array(x) else x, self.template)
        return values

    def _arguments(self, values: Values) -> Any:
        remaining = iter(values)
        return map_leaves(lambda x: next(remaining) if x is _ARRAY else x, self.template)

    def _forward(self, values: Values) -> tuple[Any, ...]:
        given = _invoke(self.functions[0], *self._arguments(values))
        result, saved = _split(self.pair, given) if self.pair.saves else (given, None)
        outputs: list[Any] = []

        def number(y: Any) -> int | None:
            outputs.extend([] if y is None else [y])
            return None if y is None else len(outputs) - 1

        self.result_form = map_leaves(number, result)
        known = {id(y): k for k, y in enumerate(outputs) if _is_array(y)}
        self.saved_form = map_leaves(lambda y: known[id(y)] if id(y) in known else number(y), saved)
        return tuple(map(as_data, outputs))

    def result(self, outputs: Values) -> Any:
        return map_leaves(expose, _filled(self.result_form, outputs))

    def check(self, wanted: Sequence[int]) -> None:
        for k in wanted:
            if isinstance(self.places[k], str):
                raise TypeError(f"{self.name}: a traced array must {self.places[k]}")
        parts = self.result_form if type(self.result_form) is tuple else (self.result_form,)
        for part in parts:
            if part is not None and type(part) is not int:
                found = type(part).__name__
                raise TypeError(f"{self.name} must return an array or a plain tuple of arrays, not a {found}")

    def needed(self, outputs: Values) -> list[Any]:
        return list(outputs) if type(self.result_form) is tuple else self._saved(outputs)

    def _saved(self, outputs: Values) -> list[Any]:
        numbers = set(leaves(self.saved_form))
        return [y if k in numbers else None for k, y in enumerate(outputs)]

    def gradients(self, grads: Values, values: Values, outputs: Values, wanted: Sequence[int]) -> Values:
        self.check(wanted)
        if any(g is not None and k not in leaves(self.result_form) for k, g in enumerate(grads)):
            raise NotImplementedError(
                f"{self.name}: there is no second derivative through saved: "
                "save only results, and compute the rest from the arguments in the backward"
            )
        results, count = set(leaves(self.result_form)), len(outputs)
        grads = [
            full(y.shape, 0, y) if g is None and k in results and is_floating(y) else g
            for k, (g, y) in enumerate(zip(grads, outputs))
        ]

        def backward(operands: Values) -> tuple[Any, ...]:
            grads, outputs, values = operands[:count], operands[count : 2 * count], operands[2 * count :]
            args, kwargs = self._arguments(values)
            saved = {"saved": _filled(self.saved_form, outputs)} if self.pair.saves else {}
            given = _invoke(self.functions[1], (_filled(self.result_form, grads), *args), kwargs | saved)
            found = dict(enumerate(given if isinstance(given, tuple | list) else [given]))
            return tuple([self._checked(found, self.places[k], values[k]) for k in wanted])

        return apply(
            FlatCall(self.name, backward, self.functions[1]), [*grads, *self._saved(outputs), *values]
        )

    def _checked(self, found: dict[int, Any], position: Any, x: Any) -> Any:
        gradient = as_data(found.get(position))
        expected = tuple(getattr(x, "shape", ()))  # under `jit` it may be a Python number
        if (shape := getattr(gradient, "shape", None)) != expected:
            gave = "no gradient" if shape is None else f"a gradient of shape {tuple(shape)}"
            raise ValueError(
                f"{self.name}: backward gave {gave} for argument {position}, of shape {expected}"
            )
        return gradient


def _filled(form: Any, outputs: Values) -> Any:
    return map_leaves(lambda k: None if k is None else outputs[k], form)


@overload
def differentiable(
    forward: Callable[Parameters, Result], backward: AnyFunction, saves: Literal[False] = False
) -> Differentiable[Parameters, Result]: ...
@overload
def differentiable(
    forward: Callable[Parameters, tuple[Result, Any]], backward: AnyFunction, saves: Literal[True]
) -> Differentiable[Parameters, Result]: ...
@overload
def differentiable(
    forward: Callable[Parameters, Any], backward: AnyFunction, saves: bool
) -> Differentiable[Parameters, Any]: ...
def differentiable(forward: AnyFunction, backward: AnyFunction, saves: bool = False) -> Any:
    """Join your own `forward` and `backward` into a function for `grad`, `jit`, ``@njit``, PyTorch and JAX.

    `forward` takes plain arrays, and returns one or a tuple. ``backward(grad, *args, **kwargs)`` takes
    the upstream gradient and then the same arguments, as an op's does. It returns the gradient of the
    first argument, or a tuple for the leading ones. It has a second derivative if it is made of ops.

    With `saves`, the forward returns ``(result, saved)``. Callers get the result, and the backward gets
    ``saved=``.

    Examples
    --------
    >>> straight_through = differentiable(np.round, lambda grad, x: grad)
    >>> numbaops.value_and_grad(straight_through)(1.75)
    (np.float64(2.0), np.float64(1.0))
    >>> exp = differentiable(lambda x: (np.exp(x),) * 2, lambda grad, x, saved: grad * saved, saves=True)
    >>> numbaops.grad(exp)(0.0)
    np.float64(1.0)
    """
    return Differentiable(forward, backward, bool(saves))
