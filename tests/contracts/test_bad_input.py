"""Bad input gets a clear error, with nothing written. Nothing crashes."""

import warnings

import numpy as np
import pytest

from ..cases import cast, differentiable, only_if
from ..devices import leaves, mapped, on
from . import CLEAR_ERRORS, assert_same_bits, calls, check_forward


@pytest.mark.quick
@only_if(lambda case: case.bad)
def test_listed_bad_input_is_rejected_with_nothing_written(case, ops):
    good = cast(case.example, np.float32)
    for changes, error, pattern in case.bad:
        arguments = cast({**case.example, **changes}, np.float32)
        extra = {}
        if case.record.forward.has_out:
            extra["out"] = mapped(lambda y: np.ones_like(np.asarray(y)), case.op(**good))
        before = cast((arguments, extra), np.float32)
        with pytest.raises(error, match=f"^{case.name}: .*{pattern}"):
            on(ops, case.op)(**arguments, **extra)
        assert_same_bits(
            *([x for x in leaves(item) if isinstance(x, np.ndarray)] for item in ((arguments, extra), before))
        )
        if case.backward:
            with pytest.raises((error, ValueError), match=f"^{case.name}_backward: "):
                on(ops, case.backward)(case.gradient_for(good), **arguments)


def test_arrays_that_are_not_real_numbers_are_rejected(case):
    conversions = (
        np.ma.masked_array,
        lambda x: x.astype(complex),
        lambda x: x.astype(object),
        lambda x: x.astype(str),
    )
    for function, arguments in calls(case, case.example):
        for name, x in arguments.items():
            for convert in conversions if isinstance(x, np.ndarray) else ():
                with pytest.raises(TypeError, match=f"^{function.__name__}: {name}"):
                    function(**{**arguments, name: convert(x)})


@differentiable
def test_a_gradient_of_the_wrong_shape_is_rejected(case):
    grad = mapped(lambda g: g if g is None else np.ones((*g.shape, 2)), case.gradient_for(case.example))
    with pytest.raises(ValueError, match=f"^{case.name}_backward: .*grad"):
        case.backward(grad, **case.example)


def odd_values(value):
    """Other ranks and lengths for an array; zero, negative and huge values for an integer option."""
    if isinstance(value, np.ndarray):
        yield from (value[None], value[..., None], value.ravel(), value.ravel()[:1].reshape(()))
        for axis in range(value.ndim):
            yield from (value.take([], axis), value.take([0], axis), np.concatenate([value, value], axis))
        if value.dtype.kind == "i":
            yield from (np.full_like(value, number) for number in (-1, -(2**63), 2**63 - 1))
    elif type(value) is int:
        yield from (0, -1, -7, 2**40, 2**62, -(2**63), 2**70)
    elif type(value) is tuple and value and type(value[0]) is int:
        yield from ((), value + value, (0, *value[1:]), (-7, *value[1:]), (2**62,) * len(value))


def test_odd_arguments_give_the_references_result_or_a_clear_error(case):
    example = cast(case.example, np.float32)
    for name, value in example.items():
        for odd in odd_values(value):
            arguments = {**example, name: odd}
            try:
                case.forward(**arguments)
            except CLEAR_ERRORS as error:
                assert str(error).startswith(f"{case.name}: "), (name, odd, error)
                continue
            with warnings.catch_warnings(action="ignore"):
                check_forward(case, case.forward, arguments, np.float32)
            if case.backward:
                gradients = case.backward(case.gradient_for(arguments), **arguments)
                for key, gradient in zip(case.record.gradients, leaves(gradients)):
                    assert gradient is None or gradient.shape == np.shape(arguments[key])
