"""`checkpoint`: trading a second run of a function for the memory of what it saved."""

import types
from typing import Any

import numpy as np

from .._compiler.nested import leaves, map_leaves
from .callables import Transformed
from .guards import SAMPLED, checksum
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
    again, kept = _with_closure_kept(f), map_leaves(_kept, (args, kwargs))
    first, start = len(tape.dtypes), len(tape.steps)
    result = f(*args, **kwargs)
    count, sources = len(tape.dtypes) - first, _sources(tape.steps[start:], first)
    expected = count, sources, _fingerprint(result)

    def pullback(grads: tuple[Any, ...]) -> list[Any]:
        outer, offset = (tape.steps, tape.recording), len(tape.dtypes)
        tape.steps, tape.recording = [], True
        try:
            args, kwargs = map_leaves(_kept, kept)
            repeated = _fingerprint(again(*args, **kwargs))
            tape.recording = False
            if (len(tape.dtypes) - offset, _sources(tape.steps, offset), repeated) != expected:
                raise RuntimeError(
                    "checkpoint: f gave another result when it ran again. Pass it all that changes, such as "
                    "a seed or a loop's variable, as an argument"
                )
            totals = {offset + k: grad for k, grad in enumerate(grads) if grad is not None}
            sweep(tape, totals, keep=False)
            return [as_value(totals.get(slot)) for slot in sources]
        finally:
            tape.steps, tape.recording = outer
            del tape.dtypes[offset:]

    # One step stands for all of those in between, so that a value which leaves `f` in any way has a gradient.
    tape.steps[start:] = [(pullback, sources, tuple(range(first, first + count)))]
    return result


def _tapes(x: Any) -> list[Tape]:
    if type(x) is Traced:
        return [x.tape, *_tapes(x.value)]
    return _tapes(x.value) if type(x) is Batched else []


def _sources(steps: list[Any], first: int) -> list[int]:
    """The slots before the `first` that these steps read."""
    return sorted({slot for _, sources, _ in steps for slot in sources if slot is not None and slot < first})


def _kept(x: Any) -> Any:
    """An array as it is now, whatever is later written to it."""
    return x.kind(x.read(), x.is_scalar).laid_out_like(x.layout) if isinstance(x, Mutable) else x


def _with_closure_kept(f: Any) -> Any:
    """`f` with its closure as it is now: a loop around it will rebind its variables."""
    if type(f) is not types.FunctionType or not f.__closure__:
        return f

    def kept(cell: Any) -> Any:
        try:
            return types.CellType(_kept(cell.cell_contents))
        except ValueError:  # it is not assigned yet
            return cell

    copy = types.FunctionType(
        f.__code__, f.__globals__, f.__name__, f.__defaults__, tuple(map(kept, f.__closure__))
    )
    copy.__kwdefaults__ = f.__kwdefaults__
    return copy


def _fingerprint(result: Any) -> int:
    values = [base(read(y)) for y in leaves(result)]
    held = tuple([np.asarray(y) for y in values if isinstance(y, np.ndarray | np.generic)])
    return checksum.entry(id(held), SAMPLED)
