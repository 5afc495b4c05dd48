"""Make an op out of a formula: ours and the user's alike."""

import functools
import inspect
import sys
import threading
from collections.abc import Callable
from typing import Any

from numba.extending import typeof_impl

from ..._compiler.cache import digest
from ..._compiler.static import type_of
from ..._dispatch.elementwise import define_backward, define_forward
from ..._dispatch.function import RESERVED_NAMES
from ..._dispatch.records import OPS, Op, user_op
from ..._lang import Expression, Formula, backward_expression, from_data, to_data, trace, with_gradient

__all__ = ["elementwise"]

PICKLE_FORMAT = 1
_tracing = threading.RLock()


def builtin(body: Formula) -> Callable[..., Any]:
    """Make one of the package's own ops, which takes the docstring of its formula."""
    names = list(inspect.signature(body).parameters)
    record = define_forward(body.__name__, body.__name__, names, None, trace(body, len(names)))
    record.forward.public.__doc__ = body.__doc__
    return record.forward.public


def builtin_backward(forward: Callable[..., Any]) -> Callable[[Formula], Callable[..., Any]]:
    """Give a `builtin` op the backward with this formula."""

    def define(body: Formula) -> Callable[..., Any]:
        record: Any = OPS[forward]
        define_backward(record, trace(body, 1 + len(record.forward.arrays)), body.__name__)
        record.backward.public.__doc__ = body.__doc__
        return record.backward.public

    return define


def derived_op(name: str, names: list[str], defaults: Any, forward: Expression, backward: Any = None) -> Op:
    """The record of an op that is known by its expressions. Without a `backward`, one is derived."""
    key = f"{name}@{digest(names, defaults, forward, backward)}"
    if (record := user_op(key)) is None:
        inlined = forward if backward is None else with_gradient(forward, backward)
        record = define_forward(name, key, names, defaults, inlined)
        define_backward(record, backward or backward_expression(forward), f"{name}_backward")
    return record


class Elementwise:
    """An op made by `elementwise`. Its function is traced at its first use."""

    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"elementwise: f must be a function, not {function!r}")
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters.values()
        if not parameters or any(
            p.kind not in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters
        ):
            raise TypeError(
                f"elementwise: f must take one or more positional parameters, not {self._signature}"
            )
        if "out" in self._signature.parameters:
            raise TypeError("elementwise: f cannot have a parameter named out, which the op takes itself")
        self.__name__ = self.__qualname__ = "elementwise"
        functools.update_wrapper(self, function, updated=())
        self._function, self._rule = function, None
        self._names = {name: _unreserved(name, self._signature) for name in self._signature.parameters}
        self.backward = Backward(self)
        """``backward(grad, *args)``: the gradient of each parameter, summed to its shape."""

    def define_backward(self, rule: Any) -> "Backward":
        """Replace the derived backward with ``rule(grad, *args)``, which gives a gradient per parameter."""
        self._rule = rule
        for traced in "_expressions", "record":
            vars(self).pop(traced, None)
        return self.backward

    @functools.cached_property
    def _expressions(self) -> tuple[Expression, Expression | None]:
        count = len(self._names)
        try:
            forward = trace(self._function, count)
            if self._rule is None:
                return forward, None
            rule, results = self._rule, len(forward.outputs)
            backward = trace(
                lambda *x: rule(x[:results] if results > 1 else x[0], *x[results:]), results + count
            )
        except TypeError as error:
            raise TypeError(f"{self.__name__}: {error}").with_traceback(error.__traceback__) from None
        if len(backward.outputs) != count:
            raise TypeError(
                f"{self.__name__}: its backward must give a gradient for each of {count} parameters, "
                f"not {len(backward.outputs)}"
            )
        return forward, backward

    @functools.cached_property
    def record(self) -> Any:
        given = [p.default for p in self._signature.parameters.values() if p.default is not p.empty]
        if not all(isinstance(default, int | float) or hasattr(default, "dtype") for default in given):
            raise TypeError(f"{self.__name__}: its defaults must be numbers, not {given}")
        name = self.__name__ if self.__name__.isidentifier() else "elementwise"
        with _tracing:
            return derived_op(name, list(self._names.values()), tuple(map(float, given)), *self._expressions)

    def _call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return function.public(*args, **{self._names.get(name, name): x for name, x in kwargs.items()})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        forward = self.record.forward
        return self._call(forward, args, kwargs) if kwargs else forward.public(*args)

    def __repr__(self) -> str:
        return f"<elementwise {self.__name__}{self._signature}>"

    def __reduce__(self) -> Any:
        """By name if another process can import it, else by its expressions."""
        module = getattr(self._function, "__module__", "__main__")
        if module != "__main__" and getattr(sys.modules.get(module), self.__qualname__, None) is self:
            return self.__qualname__
        stored = [to_data(expression) for expression in self._expressions if expression is not None]
        return restore, (
            PICKLE_FORMAT,
            self.__name__,
            list(self._names),
            self.record.forward.front.__defaults__,
            *stored,
        )


class Backward:
    """The backward of an `Elementwise` op."""

    def __init__(self, op: Elementwise) -> None:
        self.op, self.__name__ = op, f"{op.__name__}_backward"

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.op.record.backward.public)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.op._call(self.op.record.backward, args, kwargs)

    def __reduce__(self) -> Any:
        return getattr, (self.op, "backward")


typeof_impl.register(Elementwise)(lambda op, context: type_of(op.record.forward.public))
typeof_impl.register(Backward)(lambda backward, context: type_of(backward.op.record.backward.public))


def _unreserved(name: str, signature: inspect.Signature) -> str:
    """A name for a parameter that the generated code does not use itself."""
    own = name
    while (
        own in RESERVED_NAMES
        or own[0] == "_"
        or own[-1] == "_"
        or (own != name and own in signature.parameters)
    ):
        own = f"arg_{own.strip('_')}"
    return own


def restore(
    version: int, name: str, names: list[str], defaults: Any, forward: Any, backward: Any = None
) -> Any:
    """Unpickle an op that was stored by its expressions. Pickles hold this function's name."""
    if version > PICKLE_FORMAT:
        raise ValueError(f"{name} was pickled by a newer numbaops, in format {version}: upgrade numbaops")
    expression = from_data(forward)

    def function(*args: Any) -> Any:
        return expression(*args)

    given = [inspect.Parameter.empty] * (len(names) - len(defaults or ())) + list(defaults or ())
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(key, kind, default=default) for key, default in zip(names, given)]
    vars(function)["__signature__"], function.__name__ = inspect.Signature(parameters), name
    op = Elementwise(function)
    op._expressions = expression, backward and from_data(backward)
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
