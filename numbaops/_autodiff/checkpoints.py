"""`checkpoint`: trading a second run of a function for the memory of what it saved."""

import types
from typing import Any

import numpy as np

from .._compiler.nested import leaves, map_leaves
from .callables import Transformed
from .guards import SAMPLED, Guard, checksum
from .mutable import Mutable, read, tracing
from .numba_source import as_python
from .pullbacks import AnyFunction
from .sweep import as_value, sweep
from .tape import Batched, Tape, Traced, base


def checkpoint(f: AnyFunction) -> AnyFunction:
    """Make a function that keeps only the arguments of `f`, and runs it again in the backward pass.

    So `f` must give the same result each time, as the ops do for one seed. That is checked.

    Examples
    --------
    >>> block = checkpoint(lambda x: np.tanh(np.sin(x)))
    >>> numbaops.grad(lambda x: block(block(x)))(0.0)
    np.float64(1.0)
    """
    return Transformed(_checkpoint, f)


def _checkpoint(f: AnyFunction, /, *args: Any, **kwargs: Any) -> Any:
    if trace := tracing():
        return trace.recomputed(lambda: as_python(f)(*args, **kwargs))
    tapes = [tape for x in leaves((args, kwargs)) for tape in _tapes(read(x)) if tape.recording]
    if not tapes:
        return f(*args, **kwargs)
    tape, f = max(tapes, key=lambda tape: tape.level), as_python(f)
    guard = Guard("checkpoint")

    def keep(x: Any) -> Any:
        return guard.keep("an array", x) if type(x) is np.ndarray else _kept(x)

    again, kept = _with_closure_kept(f, keep), map_leaves(keep, (args, kwargs))
    first, start = len(tape.dtypes), len(tape.steps)
    result, fingerprint = _witnessed(tape, f, args, kwargs)
    count, sources = len(tape.dtypes) - first, _sources(tape.steps[start:], first)
    expected = count, sources, fingerprint

    def pullback(grads: tuple[Any, ...]) -> list[Any]:
        guard.check()
        outer, offset = (tape.steps, tape.pullbacks, tape.recording), len(tape.dtypes)
        tape.steps, tape.pullbacks, tape.recording = [], [], True
        try:
            _, repeated = _witnessed(tape, again, *map_leaves(_kept, kept))
            tape.recording = False
            if (len(tape.dtypes) - offset, _sources(tape.steps, offset), repeated) != expected:
                raise RuntimeError(
                    "checkpoint: f gave another result when it ran again, or used other constants. Pass it "
                    "all that changes, such as a seed or a loop's variable, as an argument"
                )
            totals = {offset + k: grad for k, grad in enumerate(grads) if grad is not None}
            sweep(tape, totals, keep=False)
            return [as_value(totals.get(slot)) for slot in sources]
        finally:
            tape.steps, tape.pullbacks, tape.recording = outer
            del tape.dtypes[offset:]

    # One step stands for all of those in between, so that a value which leaves `f` in any way has a gradient.
    tape.steps[start:], tape.pullbacks[start:] = [(sources, tuple(range(first, first + count)))], [pullback]
    return result


def _tapes(x: Any) -> list[Tape]:
    if type(x) is Traced:
        return [x.tape, *_tapes(x.value)]
    return _tapes(x.value) if type(x) is Batched else []


def _sources(steps: list[Any], first: int) -> list[int]:
    """The slots before the `first` that these steps read."""
    return sorted({slot for sources, *_ in steps for slot in sources if slot is not None and slot < first})


def _kept(x: Any) -> Any:
    """An array as it is now, whatever is later written to it."""
    return x.kind(x.read(), x.is_scalar).laid_out_like(x.layout) if isinstance(x, Mutable) else x


def _with_closure_kept(f: Any, keep: AnyFunction) -> Any:
    """`f` with its closure as it is now: a loop around it will rebind its variables."""
    if type(f) is not types.FunctionType or not f.__closure__:
        return f

    def kept(cell: Any) -> Any:
        try:
            return types.CellType(keep(cell.cell_contents))
        except ValueError:  # it is not assigned yet
            return cell

    copy = types.FunctionType(
        f.__code__, f.__globals__, f.__name__, f.__defaults__, tuple(map(kept, f.__closure__))
    )
    copy.__kwdefaults__ = f.__kwdefaults__
    return copy


def _witnessed(tape: Tape, f: AnyFunction, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """The result, and a fingerprint of it and of the constants: at a zero, others give the same result."""
    outer, constants = tape.constants, list[int]()
    tape.constants = constants
    try:
        result = f(*args, **kwargs)
    finally:
        tape.constants = outer
    values = [base(read(y)) for y in leaves(result)]
    held = tuple([np.asarray(y) for y in values if isinstance(y, np.ndarray | np.generic)])
    if outer is not None:
        outer += constants
    return result, (checksum.entry(id(held), SAMPLED), hash(tuple(constants)))
