"""Symbols, which record what Python computes with them, and the expressions that they leave.

A *primitive* is a function of `Value` objects with one result: an operator, a `formula`, a `Constant`
or a `Cast`. An expression is a list of primitives in order, so running it on `Value` objects emits its
code, and running it on symbols inlines it in another expression.
"""

import functools
import itertools
import numbers
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numba import types

from ..._compiler.cache import digest
from ..._compiler.halves import HALVES
from ..._compiler.native import identity_of
from ..._compiler.value import Value, llvm_type
from .. import maths
from ..primitives import select
from ..tracing import Formula, Symbolic, formula
from . import numpy_functions

REAL, BOOL = "", "bool"
"""A symbol's dtype is NumPy's name for it, or `REAL` for whichever float the data will be."""

Primitive = Callable[..., Any]
COMPARISONS = frozenset([operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne])
_FOLDED = COMPARISONS | {operator.add, operator.sub, operator.mul, operator.truediv, operator.neg}
LOGIC = frozenset([operator.and_, operator.or_, operator.xor, operator.invert])


def numba_dtype(dtype: str) -> Any:
    return HALVES.get(dtype) or getattr(types, "boolean" if dtype == BOOL else dtype)


@dataclass(frozen=True)
class Constant:
    """A number, kept as text so that NaN equals NaN and -0.0 differs from 0.0."""

    text: str
    dtype: str

    @staticmethod
    def of(number: Any, dtype: str) -> "Constant":
        is_float = dtype == REAL or dtype.startswith("float")
        return Constant(repr(float(number) if is_float else int(number)), dtype)

    @property
    def number(self) -> Any:
        if self.dtype == REAL or self.dtype.startswith("float"):
            with np.errstate(over="ignore"):
                return np.dtype(self.dtype or "float64").type(self.text)
        return np.dtype(self.dtype).type(int(self.text))

    def __call__(self, model: Any) -> Any:
        """The constant as a number of the same sort as `model`."""
        if isinstance(model, Symbol):
            return Symbol.constant(self.number, self.dtype or (REAL if model.dtype == BOOL else model.dtype))
        if self.dtype != REAL:
            dtype = numba_dtype(self.dtype)
            model = Value(model.builder, dtype, llvm_type(dtype, model.is_vector)(None))
        return model.constant(self.number)


@dataclass(frozen=True)
class Cast:
    dtype: str

    def __call__(self, x: Any) -> Any:
        return x.astype(self.dtype if isinstance(x, Symbol) else numba_dtype(self.dtype))


def _operators(function: Primitive) -> tuple[Primitive, Primitive]:
    return lambda a, b: Symbol.apply(function, (a, b)), lambda b, a: Symbol.apply(function, (a, b))


def _by_ufunc(ufunc: np.ufunc) -> tuple[Primitive, Primitive]:
    return lambda a, b: a.__array_ufunc__(ufunc, "__call__", a, b), lambda b, a: b.__array_ufunc__(
        ufunc, "__call__", a, b
    )


class Symbol(Symbolic):
    """One element of an array. It is an input, or a `primitive` of other symbols."""

    __slots__ = "dtype", "operands", "order", "primitive"
    _orders = itertools.count()

    def __init__(self, dtype: str = REAL, primitive: Any = None, operands: Sequence["Symbol"] = ()) -> None:
        self.dtype, self.primitive, self.operands, self.order = dtype, primitive, operands, next(self._orders)

    @staticmethod
    def constant(number: Any, dtype: str = REAL) -> "Symbol":
        return Symbol(dtype, Constant.of(number, dtype))

    @staticmethod
    def of(x: Any, dtype: str = REAL) -> "Symbol":
        """`x` itself, or a constant for a number."""
        if isinstance(x, Symbol):
            return x
        number = x[()] if isinstance(x, np.ndarray) and x.ndim == 0 else x
        if isinstance(number, bool | np.bool_):
            return Symbol.constant(number, BOOL)
        if not isinstance(number, numbers.Real):
            found = f"an array of shape {x.shape}" if hasattr(x, "shape") else repr(x)
            raise TypeError(f"a formula's constants are real numbers, not {found}: make it a parameter")
        return Symbol.constant(number, dtype)

    @property
    def number(self) -> Any:
        """The value of a constant, else None."""
        return self.primitive.number if type(self.primitive) is Constant else None

    @staticmethod
    def apply(function: Any, args: Sequence[Any]) -> "Symbol":
        """The symbol for ``function(*args)``. Booleans become numbers where it needs those."""
        condition = [Symbol.of(args[0]).truth()] if function is select else []
        given = args[len(condition) :]
        dtype = next((x.dtype for x in given if isinstance(x, Symbol) and x.dtype != BOOL), REAL)
        operands = [Symbol.of(x, dtype) for x in given]
        if all(x.dtype == BOOL for x in operands) and (function in LOGIC or condition):
            dtype = BOOL
        elif function in LOGIC and (dtype == REAL or dtype.startswith("float")):
            raise TypeError("&, |, ^ and ~ take comparisons, not numbers: write (a > 0) & (b > 0)")
        else:
            operands = [x.astype(dtype) if x.dtype == BOOL else x for x in operands]
        operands, dtype = condition + operands, BOOL if function in COMPARISONS else dtype
        simpler = _simplified(function, operands, dtype)
        return Symbol(dtype, function, operands) if simpler is None else simpler

    def truth(self) -> "Symbol":
        return self if self.dtype == BOOL else self != 0

    def astype(self, dtype: Any) -> "Symbol":
        if not isinstance(dtype, str):  # a user's formula, which computes in whichever float its data has
            dtype = {"f": REAL, "b": BOOL}.get(np.dtype(dtype).kind, np.dtype(dtype).name)
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return (self.astype("float32") if self.dtype in HALVES else self).truth()
        if dtype in HALVES:  # it is only ever stored, or converted again
            return Symbol(dtype, Cast(dtype), (self.astype("float32") if self.dtype == BOOL else self,))
        if self.dtype == BOOL:
            return select(self, Symbol.constant(1, dtype), Symbol.constant(0, dtype))
        if self.number is not None and dtype.startswith("float"):
            return Symbol.constant(self.number, dtype)
        return Symbol(dtype, Cast(dtype), (self,))

    __add__, __radd__ = _operators(operator.add)
    __sub__, __rsub__ = _operators(operator.sub)
    __mul__, __rmul__ = _operators(operator.mul)
    __truediv__, __rtruediv__ = _operators(operator.truediv)
    __and__, __rand__ = _operators(operator.and_)
    __or__, __ror__ = _operators(operator.or_)
    __xor__, __rxor__ = _operators(operator.xor)
    __lt__, __gt__ = _operators(operator.lt)
    __le__, __ge__ = _operators(operator.le)
    __eq__: Any = _operators(operator.eq)[0]
    __ne__: Any = _operators(operator.ne)[0]
    __pow__, __rpow__ = _by_ufunc(np.power)
    __mod__, __rmod__ = _by_ufunc(np.remainder)
    __floordiv__, __rfloordiv__ = _by_ufunc(np.floor_divide)
    __divmod__, __rdivmod__ = _by_ufunc(np.divmod)
    __hash__ = object.__hash__
    clip, round = numpy_functions.clip, numpy_functions.rounded

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a formula works on one element, which has no {name}")

    def __neg__(self) -> "Symbol":
        return self.apply(operator.neg, (self,))

    def __pos__(self) -> "Symbol":
        return self

    def __abs__(self) -> "Symbol":
        return self.apply(operator.abs, (self,))

    def __invert__(self) -> "Symbol":
        return self.apply(operator.invert, (self,))

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a formula cannot branch on a value, as if, and, or, min() and max() do: "
            "use np.where(condition, a, b), with & and | for conditions, or np.minimum and np.maximum"
        )

    def __float__(self) -> NoReturn:
        raise TypeError("a formula's value is not a Python number: use NumPy's functions, not math's")

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("a formula's value is one element, and cannot become an array")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        found = numpy_functions.UFUNCS.get(ufunc.__name__)
        if found is None or method != "__call__" or options:
            used = f".{method}" if method != "__call__" else "".join(f" with {key}=" for key in options)
            raise TypeError(f"a formula cannot use {ufunc.__name__}{used}")
        dtype = next((x.dtype for x in args if isinstance(x, Symbol) and x.dtype != BOOL), REAL)
        return found(*[Symbol.of(x, dtype) for x in args])

    def __array_function__(self, function: Any, classes: Any, args: Any, options: Any) -> Any:
        if function not in numpy_functions.FUNCTIONS:
            raise TypeError(f"a formula works on one element, so it cannot use numpy.{function.__name__}")
        return numpy_functions.FUNCTIONS[function](*args, **options)


def _simplified(function: Primitive, operands: list[Symbol], dtype: str) -> Symbol | None:
    """A cheaper symbol with the same value, also at infinities and NaN, if constants allow one."""
    known = [x.number for x in operands]
    if function in _FOLDED | LOGIC and all(number is not None for number in known):
        with np.errstate(all="ignore"):
            return Symbol.constant(function(*known), dtype)
    if function is select and known[0] is not None:
        return operands[1 if known[0] else 2]
    if function in (operator.mul, operator.truediv) and known[1] == 1:
        return operands[0]
    if function is operator.mul and known[0] == 1:
        return operands[1]
    if function is maths.power and known[1] in (-1, 0, 1, 2, 3, 4):
        x, one = operands[0], Symbol.constant(1, dtype)
        return one / x if known[1] < 0 else functools.reduce(operator.mul, [x] * int(known[1]), one)
    return None


@dataclass(frozen=True, repr=False)
class Expression:
    """A function of `inputs` numbers. The inputs and then the instructions' results are numbered."""

    inputs: int
    instructions: tuple[tuple[Primitive, tuple[int, ...]], ...]
    outputs: tuple[int, ...]

    def __call__(self, *args: Any, model: Any = None) -> tuple[Any, ...]:
        """The outputs, for symbols or `Value` objects. `REAL` constants follow `model` or ``args[0]``."""
        values, model = list(args), args[0] if model is None else model
        for primitive, operands in self.instructions:
            values.append(primitive(*[values[i] for i in operands]) if operands else primitive(model))
        return tuple([values[i] for i in self.outputs])

    @property
    def used_inputs(self) -> list[int]:
        used = {*self.outputs, *(operand for _, operands in self.instructions for operand in operands)}
        return [position for position in range(self.inputs) if position in used]

    @functools.cached_property
    def _hash(self) -> int:
        return hash((self.inputs, self.instructions, self.outputs))

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        """This names compiled code: it covers the constants, and the source of each primitive."""
        instructions = [(_identity(primitive), operands) for primitive, operands in self.instructions]
        return f"Expression({digest(self.inputs, instructions, self.outputs)})"


_identity = functools.cache(identity_of)


def capture(inputs: Sequence[Symbol], outputs: Sequence[Symbol]) -> Expression:
    """What leads from `inputs` to `outputs`, with equal parts computed once."""
    numbers = {id(x): i for i, x in enumerate(inputs)}
    needed: dict[int, Symbol] = {}
    pending = list(outputs)
    while pending:
        x = pending.pop()
        if id(x) not in numbers and x.order not in needed:
            if x.primitive is None:
                raise TypeError("a formula uses a value of another formula: pass it as a parameter")
            needed[x.order] = x
            pending += x.operands
    instructions: dict[tuple[Primitive, tuple[int, ...]], int] = {}
    for _, x in sorted(needed.items()):
        instruction = x.primitive, tuple([numbers[id(operand)] for operand in x.operands])
        numbers[id(x)] = instructions.setdefault(instruction, len(inputs) + len(instructions))
    return Expression(len(inputs), tuple(instructions), tuple([numbers[id(y)] for y in outputs]))


def trace(function: Callable[..., Any], count: int) -> Expression:
    """The expression of a `function` of `count` real numbers, which gives one or a tuple of them."""
    inputs = [Symbol() for _ in range(count)]
    results = function(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    if not results or any(y is None or isinstance(y, list | tuple | dict) for y in results):
        raise TypeError(f"a formula must return a number or a tuple of numbers, not {results!r}")
    expression = capture(inputs, [Symbol.of(y).astype(REAL) for y in results])
    for primitive, _ in expression.instructions:
        if isinstance(primitive, Cast | Constant) and primitive.dtype not in (REAL, BOOL):
            raise TypeError(
                f"a formula computes in the dtype of its arguments, and cannot convert to {primitive.dtype}: "
                "use astype(float) for a comparison, and np.trunc for an integer"
            )
    return expression


@functools.cache
def as_formula(expression: Expression, name: str) -> Formula:
    """`expression` for the kernels. Profilers show its `name`."""

    def evaluate(*values: Any) -> Any:
        return expression(*values)

    evaluate.__name__, vars(evaluate)["expression"] = name, expression
    return formula(evaluate)
