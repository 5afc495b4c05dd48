"""Every op and its backward give under `jit` what they give alone, on other values than were traced."""

import contextlib

import numpy as np
import pytest

import numbaops as nb
from numbaops._graph.evaluation import SIZED_BY_VALUES
from numbaops.testing import assert_close

from ..cases import cast, is_float, only_if
from ..devices import leaves, mapped, through_device
from . import CLEAR_ERRORS

of_fixed_size = only_if(lambda case: case.name not in SIZED_BY_VALUES)


def _holds_arrays(x):
    return any(isinstance(leaf, np.ndarray) for leaf in leaves(x))


def _is_run_time_option(name, x):
    return type(x) is float or (name in ("seed", "step") and type(x) is int)


def both_passes(case, arguments, is_run_time=lambda name, x: False):
    """A function of the upstream gradient and the run-time arguments, and those arguments."""
    given = {name: x for name, x in arguments.items() if _holds_arrays(x) or is_run_time(name, x)}
    fixed = {name: x for name, x in arguments.items() if name not in given}

    def function(grad, given, **placement):
        if not case.backward:
            return case.op(**given, **fixed, **placement)
        result, pullback = nb.vjp(case.op, **given, **fixed)
        return result, pullback(grad), case.backward(grad, **given, **fixed)

    return function, (case.gradient_for(arguments) if case.backward else None, given)


def other_values(function, inputs):
    """Valid inputs of the same shapes: each argument changes, unless the op would then refuse it."""

    def changed(x):
        if is_float(x):
            return np.asarray(x * np.linspace(0.6, 0.9, x.size).reshape(x.shape), x.dtype)
        if isinstance(x, np.ndarray):
            return np.roll(x, 1, 0) if x.ndim else x
        return x * 0.75 if type(x) is float else x + 1 if type(x) is int else x

    grad, given = mapped(changed, inputs[0]), inputs[1]
    for name in list(given):
        with contextlib.suppress(*CLEAR_ERRORS):
            function(*_copied((grad, tried := given | {name: mapped(changed, given[name])})))
            given = tried
    assert given is not inputs[1] or not given
    return grad, given


def _copied(inputs):
    return mapped(lambda x: np.array(x) if isinstance(x, np.ndarray | np.generic) else x, inputs)


def assert_same_results(jitted, function, inputs):
    """Of the results, and of the arguments afterwards. Fused sums add in another order."""
    ours, theirs = _copied(inputs), _copied(inputs)
    for got, want in zip(leaves((jitted(*ours), ours)), leaves((function(*theirs), theirs)), strict=True):
        assert (type(got), getattr(got, "dtype", None)) == (type(want), getattr(want, "dtype", None))
        if isinstance(want, np.ndarray | np.generic):
            assert_close(got, want)
        else:
            assert got == want


def check_replays(function, inputs, on_device=lambda f: f):
    traces = []
    jitted = nb.jit(lambda *args, **keywords: (traces.append(1), function(*args, **keywords))[1])
    inputs = _copied(inputs)
    for values in inputs, other_values(function, inputs):
        assert_same_results(on_device(jitted), on_device(function), values)
    assert len(traces) == 1


@of_fixed_size
def test_a_replay_gives_what_the_op_does(case):
    check_replays(*both_passes(case, cast(case.example, np.float32)))


@pytest.mark.slow  # some compile the op's front again, for other ranks
@only_if(lambda case: case.name not in SIZED_BY_VALUES and case.empty)
def test_empty_arrays_give_what_the_op_does(case):
    for arguments in case.empty:
        function, inputs = both_passes(case, cast(arguments, np.float32))
        assert_same_results(nb.jit(function), function, inputs)


@only_if(lambda case: case.name not in SIZED_BY_VALUES and case.bad)
def test_bad_input_raises_what_the_op_does(case):
    """Through `vjp`, which runs the front that the test above has compiled."""
    call = (lambda **arguments: nb.vjp(case.op, **arguments)[0]) if case.backward else case.op
    for changes, error, pattern in case.bad:
        arguments = cast(case.example | changes, np.float32)
        given = {name: x for name, x in arguments.items() if _holds_arrays(x)}
        fixed = {name: x for name, x in arguments.items() if name not in given}
        with pytest.raises(error, match=f"^{case.name}(_forward)?: .*{pattern}"):
            nb.jit(lambda given, fixed=fixed: call(**given, **fixed))(given)


@of_fixed_size
def test_a_replay_on_the_gpu_gives_what_the_op_does(case, gpu):
    function, inputs = both_passes(case, cast(case.example, np.float32))
    like = {"like": np.zeros(1)} if "like" in case.record.forward.parameters else {}
    check_replays(function, inputs, lambda f: lambda *args: through_device(f)(*args, **like))


@only_if(lambda case: case.name in SIZED_BY_VALUES)
def test_an_op_whose_size_depends_on_values_is_refused_by_name(case):
    function, inputs = both_passes(case, cast(case.example, np.float32))
    with pytest.raises(TypeError, match=f"^{case.name}: the size of its result depends on the values"):
        nb.jit(function)(*inputs)


@pytest.mark.slow  # each compiles the op's front
@only_if(
    lambda case: (
        case.name not in SIZED_BY_VALUES and any(_is_run_time_option(*item) for item in case.example.items())
    )
)
def test_options_may_be_run_time_values(case):
    check_replays(*both_passes(case, cast(case.example, np.float32), _is_run_time_option))


@pytest.mark.slow
@of_fixed_size
def test_each_tuned_path_gives_what_the_op_does(case):
    for arguments in case.large():
        function, inputs = both_passes(case, cast(arguments, np.float32))
        assert_same_results(nb.jit(function), function, inputs)
