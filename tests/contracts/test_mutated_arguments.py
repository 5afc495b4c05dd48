"""Valid arguments with one or two changed at random give the reference's result or a clear error."""

import contextlib
import faulthandler
import inspect
import mmap
import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from numbaops._dispatch import kinds
from numbaops.testing import check_backward

from ..cases import cast
from ..devices import leaves, mapped
from . import CLEAR_ERRORS, check_forward

TRIES = 4
"""Changes to each draw, which costs more than they do."""
SMALL = -7, -2, -1, 0, 1, 2, 3, 7
HUGE = 2**31 - 1, -(2**31) + 1, 2**32, 2**40, 2**62, 2**63 - 1, -(2**63), 2**70
SEEDS = -1, -(2**63), 2**63, 2**64 - 1, 2**64, 2**70
SPARE_BYTES = 1 << 30
PATIENCE_SECONDS = 900


@pytest.fixture
def watchdog(capfd):
    """End the process, with a traceback, if the test hangs: no signal handler can stop a kernel."""
    with capfd.disabled():
        terminal = os.dup(2)
    faulthandler.dump_traceback_later(PATIENCE_SECONDS, exit=True, file=terminal)
    yield
    faulthandler.cancel_dump_traceback_later()
    os.close(terminal)


@contextlib.contextmanager
def little_memory():
    """On Linux, make an allocation of a gigabyte fail, where it might succeed and then fill the machine."""
    usage = Path("/proc/self/statm")
    if not usage.exists():
        yield
        return
    import resource

    limits = resource.getrlimit(resource.RLIMIT_DATA)
    used = int(usage.read_text().split()[5]) * mmap.PAGESIZE
    resource.setrlimit(resource.RLIMIT_DATA, (used + SPARE_BYTES, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)


def odd_integer(random):
    return random.choice(random.choice([SMALL, HUGE]))


def odd_integers(random, value):
    """An integer, or a tuple with an item changed, dropped or added."""
    items = list(value) if isinstance(value, tuple | list) else [1 if value is None else value] * 2
    at, number = random.randrange(len(items) or 1), odd_integer(random)
    changed = (*items[:at], number, *items[at + 1 :])
    return random.choice([number, changed, changed, (*items[:at], *items[at + 1 :]), (*items, number)])


def odd_array(random, x):
    """`x` with another rank, another length along one axis, or one index out of range."""
    if x.dtype.kind == "i" and x.size and random.random() < 0.5:
        x = x.copy()
        x.flat[random.randrange(x.size)] = random.choice([int(x.max()) + 1, min(odd_integer(random), 2**62)])
        return x
    choices = [np.expand_dims(x, random.randint(0, x.ndim)), x.ravel()]
    if x.ndim and x.size:
        axis = random.randrange(x.ndim)
        n = x.shape[axis]
        choices += [x.take(np.arange(length) % n, axis) for length in (0, 0, 1, n - 1, n + 1, 2 * n)]
        choices += [x.take(0, axis), x.swapaxes(axis, -1)]
    return np.array(random.choice(choices), order="C")


def mutations(case, arguments):
    """By name, a function of a random generator for each array and each integer option, given or not."""
    found = {}
    for name, parameter in inspect.signature(case.record.forward.front, eval_str=True).parameters.items():
        kind, value = kinds.kind_of(parameter.annotation), arguments.get(name, parameter.default)
        if isinstance(value, np.ndarray) and isinstance(kind, kinds.ArrayKind):
            found[name] = lambda random, x=value: odd_array(random, x)
        elif getattr(kind, "listed", "") in ("pair", "integers"):
            found[name] = lambda random, items=value: odd_integers(random, items)
        elif getattr(kind, "convert", None) is kinds.INTEGER.convert:
            found[name] = odd_integer
        elif kind is kinds.kind_of(kinds.Seed):
            found[name] = lambda random: random.choice(SEEDS)
    return found


def rejection(function, *gradient, **arguments):
    """The error that the call raises, which must be a clear one, or None."""
    try:
        function(*gradient, **arguments)
    except CLEAR_ERRORS as error:
        if not str(error).startswith(f"{function.__name__}: "):
            raise
        return error
    return None


def plausible_gradients(case, valid, changed):
    """The valid call's gradient, and that with the new shape of each changed array that it matched."""
    grad = case.gradient_for(valid)
    yield grad
    for name, x in changed.items():
        if isinstance(x, np.ndarray):
            old, new = valid[name].shape, np.ones(x.shape, np.float32)
            yield mapped(lambda g, old=old, new=new: new if g is not None and g.shape == old else g, grad)


def check_changed(case, valid, changed):
    arguments = {**valid, **changed}
    if error := rejection(case.forward, **arguments):
        for grad in plausible_gradients(case, valid, changed) if case.backward else ():
            assert rejection(case.backward, grad, **arguments), f"the backward accepts this: {error}"
        return
    if case.backward:
        gradients = case.backward(case.gradient_for(arguments), **arguments)
        for name, gradient in zip(case.record.gradients, leaves(gradients)):
            assert gradient is None or gradient.shape == np.shape(arguments[name])
    try:
        expected = case.reference(**cast(arguments, np.float64))
    except (MemoryError, ValueError) as error:
        if isinstance(error, MemoryError) or "array is too big" in str(error):
            return  # the reference builds what the op only implies, such as a vast padding
        raise
    check_forward(case, case.forward, arguments, np.float32, cancels=True)
    if (
        case.backward
        and all(np.isfinite(y).all() for y in leaves(expected))
        and not case.defeats_differences(arguments)
    ):
        with contextlib.suppress(MemoryError):  # the differences of a vast broadcast; the backward ran above
            check_backward(case.reference, case.backward, wrt=case.record.gradients, **arguments)


@given(data=st.data(), random=st.randoms(use_true_random=True))
def test_mutated_arguments_give_the_references_result_or_a_clear_error(case, watchdog, data, random):
    valid = cast(data.draw(case.inputs), np.float32)
    found = mutations(case, valid)
    with little_memory(), warnings.catch_warnings(action="ignore"):
        for _ in range(TRIES if found else 0):
            names = random.sample(list(found), min(random.randint(1, 2), len(found)))
            changed = {name: found[name](random) for name in names}
            note(f"changed: {changed}")
            check_changed(case, valid, changed)
