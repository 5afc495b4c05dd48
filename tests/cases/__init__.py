"""One `Case` per op. The tests of the contracts run over all of them."""

import functools
import importlib
import pkgutil
import zlib
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

import numbaops as nb
from numbaops import reference
from numbaops._dispatch.records import OPS

from ..devices import leaves, mapped


@dataclass
class Case:
    """What the generic tests need to know about an op. Arguments are dicts by name, with float64 data."""

    name: str
    inputs: object
    """A Hypothesis strategy for valid arguments."""
    example: dict
    """Small, typical arguments, with every optional array present."""
    large: Callable[[], list[dict]]
    """Arguments that are worth several threads: one set for each tuned path."""
    _: KW_ONLY
    empty: list[dict] = field(default_factory=list)
    """Valid arguments with an axis of length zero."""
    bad: list[tuple[dict, type, str]] = field(default_factory=list)
    """Changes to `example`, the error that each raises, and a pattern in its message."""
    peer: Callable | None = None
    """``peer(torch, **arguments)``: the same in PyTorch, given float64 tensors."""
    linear: tuple[str, ...] = ()
    """The inputs in each of which the op is linear, or affine."""
    updates: tuple[str, ...] = ()
    """The arguments that the op updates in place."""
    loosen: float = 1.0
    """A factor on the default tolerance against the reference. Say why beside it."""
    defeats_differences: Callable[[dict], bool] = lambda arguments: False
    """Whether finite differences cannot judge the gradient at some mutated arguments. Say why beside it."""
    family: str = ""
    own: Callable | None = None
    """For a user's op, which `numbaops` does not export: that op."""

    @property
    def op(self):
        return self.own or getattr(nb, self.name)

    @property
    def record(self):
        return self.own.record if self.own else OPS[self.op]

    @property
    def backward(self):
        return getattr(self.op, "backward", None)

    @property
    def specification(self):
        """The reference itself. That of a user's op is its formula, run by NumPy."""
        return self.own.__wrapped__ if self.own else getattr(reference, self.name)

    @property
    def reference(self):
        return self.pure(self.specification)

    @property
    def forward(self):
        return self.pure(self.op)

    def pure(self, function):
        """`function`, or for an in-place op one that updates copies, and returns them after its result."""
        if not self.updates:
            return function

        def call(**arguments):
            copies = {key: mapped(_copy, arguments[key]) for key in self.updates if key in arguments}
            return tuple(leaves((function(**{**arguments, **copies}), copies)))

        call.__name__ = self.name
        return call

    def gradient_for(self, arguments):
        """A random upstream gradient, shaped like the result."""
        rng = np.random.default_rng(0)

        def like(y):
            return np.asarray(rng.uniform(-1, 1, np.shape(y)), y.dtype) if y.dtype.kind == "f" else None

        return mapped(like, self.op(**arguments))


def _copy(x):
    return x.copy() if isinstance(x, np.ndarray) else x


def is_float(x):
    return isinstance(x, np.ndarray) and x.dtype.kind == "f"


def cast(arguments, dtype):
    """New arguments with their data in `dtype`."""
    return mapped(lambda x: x.astype(dtype) if is_float(x) else _copy(x), arguments)


def _rng(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def normal(*shape, seed=0):
    return np.asarray(_rng(shape, seed).standard_normal(shape))


def uniform(*shape, low=0.0, high=1.0, seed=0):
    return np.asarray(_rng(shape, seed, low).uniform(low, high, shape))


def integers(*shape, high, low=0, seed=0):
    return np.asarray(_rng(shape, seed, high).integers(low, high, shape))


def only_if(applies):
    """Restrict a test to the cases that `applies` accepts."""

    def mark(test):
        test.applies = applies
        return test

    return mark


differentiable = only_if(lambda case: case.backward is not None)


@functools.cache
def all_cases():
    cases = []
    for module in pkgutil.iter_modules(__path__):
        for case in importlib.import_module(f"{__name__}.{module.name}").CASES:
            case.family = module.name
            cases.append(case)
    return cases
