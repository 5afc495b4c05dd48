"""`jit` itself: the cache of a function's programs."""

import functools
import inspect
import operator
import os
import threading
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar, overload

from .._autodiff.callables import name_of
from .._dispatch.convert import interceptors
from . import report
from .compiled import CompiledFunction
from .matching import Matcher, matcher_for, never
from .program import Overlap
from .specialization import Named, Specialization
from .trees import Foreign, Static, Unsupported, describe, flatten, named_leaves

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

MOST_PROGRAMS = 32
TRACES_BEFORE_WARNING = 8


def _is_disabled() -> bool:
    return os.environ.get("NUMBAOPS_DISABLE_JIT", "").strip().lower() not in ("", "0", "false")


class Jitted(Generic[Parameters, Result]):
    """A function made by `jit`."""

    def __init__(
        self, f: Callable[..., Any], static_argnums: Any, static_argnames: Any, freeze: bool
    ) -> None:
        if not callable(f):
            raise TypeError(f"jit: f must be a function, not {f!r}")
        self.__name__ = getattr(f, "__name__", type(f).__name__)
        functools.update_wrapper(self, f, updated=())
        self.function, self.freeze, self.is_disabled = f, bool(freeze), _is_disabled()
        self._is_local = threading.get_ident() in interceptors
        self._options = static_argnums, static_argnames, freeze
        self._parameters, self._static_positions, self._static_names = _statics(
            f, static_argnums, static_argnames
        )
        self._has_statics = bool(self._static_positions or self._static_names)
        self._programs: dict[tuple[Any, ...], Specialization] = {}
        self._recent: tuple[Matcher, Any] = never, None
        """The last program that was used again, which the next call is tried against first."""
        self._lock = threading.RLock()
        self._traces = 0
        self._last_traced: dict[str, str] = {}
        self._warned: set[str] = set()

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if self.is_disabled:
            return self.function(*args, **kwargs)
        if interceptors and (trace := interceptors.get(threading.get_ident())):
            return trace.call_function(self.function, self.freeze, args, kwargs, self._is_local)  # type: ignore[attr-defined]
        try:
            match, found = self._recent
            arguments = None if kwargs else match(args)
            if arguments is None or (found.has_state and not found.is_current(arguments)):
                found = self._look_up(args, kwargs, arguments := [])
            return found.build(found.program.run(arguments), arguments)
        except Foreign:
            pass
        except Overlap:
            self._warn("overlap", "an argument that it writes to overlaps another array, so it runs op by op")
        return self.function(*args, **kwargs)

    def _look_up(self, args: Any, kwargs: Any, arguments: list[Any]) -> Specialization:
        found = self._programs.get(key := self.key_of(args, kwargs, arguments))
        if found is None or (found.has_state and not found.is_current(arguments)):
            self._recent = never, None
            return self._trace(key, args, kwargs, arguments)
        if not (kwargs or self._has_statics):
            found.match = found.match or matcher_for(args)
            self._recent = found.match, found
        return found

    def key_of(self, args: Any, kwargs: Any, arguments: list[Any]) -> tuple[Any, ...]:
        """What a program depends on in a call. Its run-time values go to `arguments`."""
        key: list[Any] = []
        try:
            if kwargs or self._has_statics:
                key += kwargs
                flatten(self.named(args, kwargs).values(), key, arguments)
            else:
                flatten(args, key, arguments)
        except Unsupported as unsupported:
            value, reason = unsupported.args
            named = [pair for item in self.named(args, kwargs).items() for pair in named_leaves(*item)]
            name = next(
                (name for name, x in named if value is x or value is getattr(x, "value", None)), "an argument"
            )
            advice = "" if "static" in reason else ": name it in static_argnums or static_argnames"
            raise TypeError(f"{self.__name__}: {name} {reason}{advice}") from None
        return tuple(key)

    def named(self, args: Any, kwargs: Any) -> Named:
        """The arguments by name, with the static ones marked."""
        named = {}
        for position, x in enumerate(args):
            name = self._parameters[position] if position < len(self._parameters) else f"argument {position}"
            named[name] = Static(x) if self._is_static(position, len(args)) else x
        if repeated := named.keys() & kwargs:
            raise TypeError(f"{self.__name__}() got multiple values for argument {repeated.pop()!r}")
        return named | {name: Static(x) if name in self._static_names else x for name, x in kwargs.items()}

    def _is_static(self, position: int, count: int) -> bool:
        return position in self._static_positions or position - count in self._static_positions

    def _trace(self, key: tuple[Any, ...], args: Any, kwargs: Any, arguments: list[Any]) -> Specialization:
        with self._lock:
            found = self._programs.get(key)
            if found is None or not found.is_current(arguments):
                named = self.named(args, kwargs)
                found = Specialization(self.function, self.__name__, self.freeze, named, len(args))
                self._note_trace(named)
                if not found.is_current(arguments):
                    raise RuntimeError(
                        f"{self.__name__}: an array that it closes over changed while it was traced"
                    )
                self._programs[key] = found
                if len(self._programs) > MOST_PROGRAMS:
                    del self._programs[next(iter(self._programs))]
            return found

    def _note_trace(self, named: Named) -> None:
        described = {name: describe(x) for item in named.items() for name, x in named_leaves(*item)}
        last, self._last_traced, self._traces = self._last_traced, described, self._traces + 1
        if self._traces >= TRACES_BEFORE_WARNING:
            name = next((name for name in described | last if described.get(name) != last.get(name)), "")
            change = f"{name} was {last.get(name, 'absent')}, and is now {described.get(name, 'absent')}"
            cause = change if name else "something that it closes over has changed"
            self._warn("traces", f"it has been traced {self._traces} times, which is slow: {cause}")

    def _warn(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warnings.warn(
                f"jit of {self.__name__}: {message}",
                RuntimeWarning,
                stacklevel=3 if topic == "overlap" else 6,
            )

    def specialization(self, args: Any, kwargs: Any) -> tuple[tuple[Any, ...], Specialization, list[Any]]:
        """The key, the program and its arguments for a call, which is not made."""
        arguments: list[Any] = []
        try:
            key = self.key_of(args, kwargs, arguments)
        except Foreign:
            raise TypeError(f"{self.__name__}: only NumPy's and GPU arrays can be compiled for") from None
        return key, self._trace(key, args, kwargs, arguments), arguments

    def compile(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Callable[Parameters, Result]:
        """A function for exactly these shapes, dtypes and static values, which ``@njit`` code can also call.

        The arguments are neither read nor changed.
        """
        return CompiledFunction(self, args, kwargs)

    def explain(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> str:
        """The program for these arguments, as text: its steps, what was fused, and the arena's size."""
        return report.explain(self.__name__, self.specialization(args, kwargs)[1].program)

    def profile(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> str:
        """`explain`, with each step's time. The program runs on copies of the arguments that it changes."""
        _, found, arguments = self.specialization(args, kwargs)
        return report.explain(self.__name__, found.program, report.step_times(found.program, arguments))

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        return name_of(self, self.function) or (Jitted, (self.function, *self._options))

    def __repr__(self) -> str:
        return f"<jit of {self.__name__}>"


def _statics(f: Any, numbers: Any, names: Any) -> tuple[list[str], set[int], set[str]]:
    """The names of the positional parameters, and the static ones both by position and by name."""
    try:
        positions = set(map(operator.index, numbers if isinstance(numbers, Sequence) else [numbers]))
    except TypeError:
        raise TypeError(f"jit: static_argnums must hold integers, not {numbers!r}") from None
    named = {names} if isinstance(names, str) else set(names)
    try:
        parameters = inspect.signature(f).parameters
    except (TypeError, ValueError):  # many built-in functions have none
        return [], positions, named
    kinds = {parameter.kind for parameter in parameters.values()}
    listed = [
        name for name, p in parameters.items() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        if outside := [k for k in positions if not -len(listed) <= k < len(listed)]:
            raise ValueError(
                f"jit: static_argnums holds {outside[0]}, but f has {len(listed)} positional parameters"
            )
        positions = {k % len(listed) for k in positions}
    if inspect.Parameter.VAR_KEYWORD not in kinds and (unknown := sorted(named - parameters.keys())):
        raise ValueError(f"jit: static_argnames holds {unknown[0]!r}, which is not a parameter of f")
    named |= {name for k, name in enumerate(listed) if k in positions}
    return listed, positions | {k for k, name in enumerate(listed) if name in named}, named


@overload
def jit(
    f: Callable[Parameters, Result],
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
    freeze: bool = False,
) -> Jitted[Parameters, Result]: ...
@overload
def jit(
    *,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
    freeze: bool = False,
) -> Callable[[Callable[Parameters, Result]], Jitted[Parameters, Result]]: ...
def jit(
    f: Callable[..., Any] | None = None,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
    freeze: bool = False,
) -> Any:
    """Make `f` one native program, which is traced once for each set of shapes, dtypes and static values.

    Arguments may be nested lists, tuples, dicts and dataclasses. Python's ints and floats are run-time
    values, unless `static_argnums` or `static_argnames` names them. Bools, strings and None are static.
    Arrays that `f` closes over are read at every call. With `freeze` they are copied at the trace, and may
    be folded and packed, which suits inference. Without `f`, this gives a decorator.

    Examples
    --------
    >>> @jit
    ... def step(w, x, lr):
    ...     loss, dw = numbaops.value_and_grad(lambda w: ((w * x - 1) ** 2).mean())(w)
    ...     w -= lr * dw
    ...     return loss
    >>> w = np.zeros(2)
    >>> [float(step(w, np.ones(2), 0.5)) for _ in range(3)]
    [1.0, 0.25, 0.0625]
    """
    if f is None:
        return lambda f: Jitted(f, static_argnums, static_argnames, freeze)
    return Jitted(f, static_argnums, static_argnames, freeze)
