"""The same cases on the GPU. Without one, each kernel is emulated, and also compiled to cubins."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import numbaops as nb
from numbaops.testing import assert_close
from numbaops.testing.checkers import GRADIENT_TOLERANCE

from ..cases import cast, only_if
from ..devices import leaves, mapped, through_device
from . import FLOAT32_IS_QUICK, calls, check_forward

pytestmark = pytest.mark.usefixtures("gpu")

EMULATED_SIZE = 5000  # a warp shuffle switches 32 greenlets


def _is_emulated():
    from ..emulator import install

    return install()


def check_on_device(case, arguments, dtype):
    check_forward(case, case.pure(through_device(case.op)), arguments, dtype)
    if case.backward:
        grad = case.gradient_for(arguments)
        rtol = GRADIENT_TOLERANCE[np.dtype(dtype).itemsize]
        actual, expected = through_device(case.backward)(grad, **arguments), case.backward(grad, **arguments)
        for got, want in zip(leaves(actual), leaves(expected), strict=True):
            # A gradient that cancels to zero keeps the rounding error of its terms.
            scale = 0 if want is None else np.sqrt(np.mean(np.square(want))) if np.size(want) else 0
            assert_close(
                got,
                want,
                rtol,
                rtol * np.nan_to_num(scale) + 64 * np.finfo(dtype).eps,
                case.backward.__name__,
            )


@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_the_gpu_matches_the_reference_and_the_cpus_gradients(case, data):
    arguments = data.draw(case.inputs)
    assume(not _is_emulated() or sum(np.size(leaf) for leaf in leaves(arguments)) <= EMULATED_SIZE)
    check_on_device(case, cast(arguments, np.float32), np.float32)


@pytest.mark.parametrize("dtype", FLOAT32_IS_QUICK)
def test_the_example_runs_on_the_gpu(case, dtype):
    check_on_device(case, cast(case.example, dtype), dtype)


def test_the_large_cases_run_on_a_real_gpu(case):
    if _is_emulated():
        pytest.skip("they are too large to emulate")
    for arguments in case.large():
        check_on_device(case, cast(arguments, np.float32), np.float32)


@only_if(lambda case: case.record.forward.halves and (case.name == "gelu" or not case.record.derivative))
def test_half_precision_is_converted_as_it_is_loaded(case):
    halved = cast(case.example, np.float16)
    for function, arguments in calls(case, halved):
        on_device = (
            case.pure(through_device(case.op)) if function is not case.backward else through_device(function)
        )
        found, expected = on_device(**arguments), function(**arguments)
        assert [y.dtype for y in leaves(found) if y is not None] == [
            y.dtype for y in leaves(expected) if y is not None
        ]
        assert_close(found, expected)


@only_if(lambda case: case.record.saving)
def test_saved_values_stay_on_the_gpu(case):
    arguments = cast(case.example, np.float32)
    grad = case.gradient_for(arguments)
    on_device = mapped(lambda x: nb.to_device(x) if isinstance(x, np.ndarray) else x, (grad, arguments))
    gradients = nb.vjp(case.op, **on_device[1])[1](on_device[0])
    assert_close(gradients, case.backward(grad, **arguments), GRADIENT_TOLERANCE[4])


@only_if(lambda case: sum(isinstance(x, np.ndarray) and x.ndim > 0 for x in case.example.values()) > 1)
def test_mixing_devices_is_a_type_error(case):
    arguments = cast(case.example, np.float32)
    first = next(name for name, x in arguments.items() if isinstance(x, np.ndarray) and x.ndim)
    with pytest.raises(TypeError, match=f"^{case.name}: .* GPU"):
        case.op(**{**arguments, first: nb.to_device(arguments[first])})
