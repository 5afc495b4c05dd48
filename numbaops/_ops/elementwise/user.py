"""`elementwise`: a user's formula as an op."""

import contextvars
import functools
import inspect
import numbers
import sys
from collections.abc import Callable, Iterable
from typing import Any

from numba.extending import typeof_impl

from ..._compiler.static import type_of
from ..._dispatch.convert import uninterceptedly
from ..._dispatch.function import RESERVED_NAMES
from ..._dispatch.records import new_handle
from ..._lang import Expression, from_data, to_data, trace
from .define import derived_op

__all__ = ["elementwise"]

PICKLE_FORMAT = 1

_in_own_rule: contextvars.ContextVar[tuple[Any, ...]] = contextvars.ContextVar("in_own_rule", default=())
"""The ops whose hand-derived backward is being traced. It may call its op, which then has the derived one."""


class Elementwise:
    """An op made by `elementwise`. Its function is traced at its first use."""

    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[..., Any]) -> None:
        signature = _checked_signature(function)
        self.__name__ = self.__qualname__ = "elementwise"
        functools.update_wrapper(self, function, updated=())
        given = [p.default for p in signature.parameters.values() if p.default is not p.empty]
        self._function, self._defaults = function, tuple(map(float, given))
        self._rule: Any = None
        self._record: Any = None
        self.names = _unreserved(signature.parameters)
        """The name that the record has for each parameter."""
        self.handle = new_handle(self)
        out = inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None)
        self.__signature__ = signature.replace(parameters=[*signature.parameters.values(), out])
        self.backward = Backward(self)
        """``backward(grad, *args)``: the gradient of each parameter, summed to its shape."""

    def define_backward(self, rule: Callable[..., Any]) -> "Backward":
        """Replace the derived backward with ``rule(grad, *args)``, which gives a gradient per parameter."""
        if not callable(rule):
            raise TypeError(f"{self.__name__}: its backward must be a function, not {rule!r}")
        self._rule, self._record, self.handle = rule, None, new_handle(self)
        return self.backward

    def _traced(self, name: str, function: Callable[..., Any], count: int) -> Expression:
        try:
            return uninterceptedly(trace, function, count)  # ops of constants give numbers, even under `jit`
        except TypeError as error:
            raise TypeError(f"{name}: {error}").with_traceback(error.__traceback__) from None

    @functools.cached_property
    def _forward(self) -> Expression:
        return self._traced(self.__name__, self._function, len(self.names))

    def _hand_derived(self) -> Expression:
        results, count = len(self._forward.outputs), len(self.names)

        def rule(*x: Any) -> Any:
            return self._rule(x[:results] if results > 1 else x[0], *x[results:])

        token = _in_own_rule.set((*_in_own_rule.get(), self))
        try:
            backward = self._traced(self.backward.__name__, rule, results + count)
        finally:
            _in_own_rule.reset(token)
        if len(backward.outputs) != count:
            raise TypeError(
                f"{self.backward.__name__}: it must give a gradient for each of {count} parameters, "
                f"not {len(backward.outputs)}"
            )
        return backward

    def _record_with(self, backward: Expression | None) -> Any:
        name = self.__name__ if self.__name__.isidentifier() else "elementwise"
        return derived_op(name, list(self.names.values()), self._defaults, self._forward, backward)

    @property
    def record(self) -> Any:
        if self._record is None:
            if self in _in_own_rule.get():
                return self._record_with(None)
            self._record = self._record_with(self._rule and self._hand_derived())
        return self._record

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call(self, False, args, kwargs)

    def __repr__(self) -> str:
        return f"<elementwise {self.__name__}{self.__signature__}>"

    def __reduce__(self) -> Any:
        """By name if another process can import it, else by its expressions."""
        module = getattr(self._function, "__module__", "__main__")
        if module != "__main__" and getattr(sys.modules.get(module), self.__qualname__, None) is self:
            return self.__qualname__
        stored = to_data(self._forward), self._rule and to_data(self.record.derivative)
        return restore, (PICKLE_FORMAT, self.__name__, list(self.names), self._defaults, *stored)


class Backward:
    """The backward of an `Elementwise` op."""

    def __init__(self, op: Elementwise) -> None:
        self.op, self.__name__ = op, f"{op.__name__}_backward"

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.op.record.backward.public)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call(self.op, True, args, kwargs)

    def __repr__(self) -> str:
        return f"<backward of {self.op!r}>"

    def __reduce__(self) -> Any:
        return getattr, (self.op, "backward")


def call(op: Elementwise, is_backward: bool, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call the public function of the op's forward or backward."""
    public = (op.record.backward if is_backward else op.record.forward).public
    return (
        public(*args, **{op.names.get(name, name): x for name, x in kwargs.items()})
        if kwargs
        else public(*args)
    )


typeof_impl.register(Elementwise)(lambda op, context: type_of(op.record.forward.public))
typeof_impl.register(Backward)(lambda backward, context: type_of(backward.op.record.backward.public))


def _checked_signature(function: Any) -> inspect.Signature:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        raise TypeError(f"elementwise: f must be a Python function, not {function!r}") from None
    parameters = signature.parameters.values()
    if not parameters or any(p.kind not in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters):
        raise TypeError(f"elementwise: f must take one or more positional parameters, not {signature}")
    if "out" in signature.parameters:
        raise TypeError("elementwise: f cannot have a parameter named out, which the op takes itself")
    for p in parameters:
        if p.default is not p.empty and not isinstance(p.default, numbers.Real):
            raise TypeError(
                f"elementwise: the default of {p.name} must be a number, not {p.default!r}: "
                "every parameter is an array, so close over an option instead"
            )
    return signature


def _unreserved(parameters: Iterable[str]) -> dict[str, str]:
    """For each parameter, a name that the generated code does not use itself. That also uses ``name_``."""
    given, names = list(parameters), {}
    for position, name in enumerate(given):
        is_taken = (
            name in RESERVED_NAMES or name[0] == "_" or (name[-1] == "_" and name[:-1] in (*given, "out"))
        )
        own = f"arg{position}_{name}" if is_taken else name
        while is_taken and {own, f"{own}_"} & {*given}:
            own += "0"
        names[name] = own
    return names


def restore(
    version: int, name: str, names: list[str], defaults: Any, forward: Any, backward: Any
) -> Elementwise:
    """Unpickle an op that was stored by its expressions. Pickles hold this function's module and name."""
    if version > PICKLE_FORMAT:
        raise ValueError(f"{name} was pickled by a newer numbaops, in format {version}: upgrade numbaops")

    def function(*args: Any) -> Any:
        return from_data(forward)(*args)

    def rule(grad: Any, *args: Any) -> Any:
        return from_data(backward)(*(grad if type(grad) is tuple else [grad]), *args)

    given = [inspect.Parameter.empty] * (len(names) - len(defaults)) + list(defaults)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(key, kind, default=default) for key, default in zip(names, given)]
    vars(function)["__signature__"], function.__name__ = inspect.Signature(parameters), name
    op = Elementwise(function)
    if backward is not None:
        op.define_backward(rule)
    return op


def elementwise(f: Callable[..., Any]) -> Elementwise:
    """Make an op of a formula for one element. It broadcasts, takes ``out=``, and has a derived backward.

    `f` may use operators, comparisons, NumPy's ufuncs, `numpy.where`, `numpy.clip`, elementwise ops and
    `numbaops.scalar`, and may return a tuple. It is traced once, at the op's first use, which fixes the
    numbers that it reads from elsewhere. The op runs on the CPU and on a GPU, inside ``@njit``, under
    `grad` and `jit`, and on PyTorch's and JAX's arrays.

    Examples
    --------
    >>> @elementwise
    ... def snake(x, alpha=1.0):
    ...     return x + np.sin(alpha * x) ** 2 / alpha
    >>> snake(np.array([0.0, np.pi / 2])).round(4)
    array([0.    , 2.5708])
    >>> snake.backward(np.ones(1), np.zeros(1))
    (array([1.]), np.float64(0.0))
    """
    return Elementwise(f)
