"""The forward matches the reference, and the backward its derivative."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import numbaops as nb
from numbaops.testing import assert_close, check_backward

from ..cases import cast, differentiable, only_if
from ..devices import leaves, on
from . import FLOAT32_IS_QUICK, assert_mostly_judged, assert_same_bits, check_forward, check_gradients

DTYPES = st.sampled_from([np.float32, np.float64])


@given(data=st.data(), dtype=DTYPES)
def test_forward_matches_the_reference(case, data, dtype):
    check_forward(case, case.forward, cast(data.draw(case.inputs), dtype), dtype, cancels=True)


@differentiable
def test_backward_matches_finite_differences_of_the_reference(case):
    coverages = []

    @given(case.inputs, DTYPES)
    def check(arguments, dtype):
        coverages.append(check_gradients(case, cast(arguments, dtype)))

    check()
    assert_mostly_judged(coverages)


@pytest.mark.parametrize("dtype", FLOAT32_IS_QUICK)
def test_tuned_paths_match_the_reference(case, dtype):
    for arguments in case.large():
        check_forward(case, case.forward, cast(arguments, dtype), dtype)


@pytest.mark.quick
@differentiable
def test_tuned_backward_paths_match_finite_differences(case):
    assert_mostly_judged([check_gradients(case, cast(arguments, np.float32)) for arguments in case.large()])


@only_if(lambda case: case.linear)
@given(data=st.data())
def test_backward_is_the_transpose_of_a_linear_forward(case, data):
    arguments = data.draw(case.inputs)
    grad = case.gradient_for(arguments)
    gradients = dict(zip(case.record.gradients, leaves(case.backward(grad, **arguments))))
    for name in case.linear:
        if arguments.get(name) is not None:
            x = arguments[name]
            at_x, at_zero = (
                leaves(case.op(**arguments)),
                leaves(case.op(**{**arguments, name: np.zeros_like(x)})),
            )
            terms = [g * (y - y0) for g, y, y0 in zip(leaves(grad), at_x, at_zero) if g is not None]
            scale = sum(np.abs(term).sum() for term in terms) + 1
            assert abs(sum(term.sum() for term in terms) - (gradients[name] * x).sum()) <= 1e-12 * scale


@pytest.mark.quick
@only_if(lambda case: case.empty)
def test_axes_of_length_zero_give_the_empty_or_identity_result(case, ops):
    for arguments in cast(case.empty, np.float32):
        check_forward(case, case.pure(on(ops, case.op)), arguments, np.float32)
        if case.backward:
            gradients = on(ops, case.backward)(case.gradient_for(arguments), **arguments)
            assert_close(gradients, case.backward(case.gradient_for(arguments), **arguments))
            check_backward(case.reference, case.backward, wrt=case.record.gradients, **arguments)


@pytest.mark.quick
@differentiable
def test_vjp_gives_what_the_forward_and_backward_do(case):
    arguments = cast(case.example, np.float32)
    grad = case.gradient_for(arguments)
    result, pullback = nb.vjp(case.op, **arguments)
    assert_same_bits(result, case.op(**arguments))
    assert_close(pullback(grad), case.backward(grad, **arguments))
    assert_same_bits(pullback(grad), pullback(grad))


@only_if(lambda case: case.record.saving)
def test_a_foreign_saved_value_is_rejected(case):
    arguments = cast(case.example, np.float32)
    _, from_large = getattr(nb, f"{case.name}_forward")(**cast(case.large()[0], np.float32))
    for saved in from_large, "text", (1, 2, 3, 4, 5):
        with pytest.raises(ValueError, match="saved"):
            case.backward(case.gradient_for(arguments), **arguments, saved=saved)


@only_if(lambda case: case.record.skips)
def test_a_skipped_gradient_leaves_the_others_as_they_are(case):
    from numbaops._runtime.arrays import SKIP

    arguments = cast(case.example, np.float32)
    grad = case.gradient_for(arguments)
    full = case.backward(grad, **arguments)
    for skipped in range(len(full)):
        some = case.backward(
            grad, **arguments, out=tuple(SKIP if i == skipped else None for i in range(len(full)))
        )
        assert_close(some, tuple(None if i == skipped else gradient for i, gradient in enumerate(full)))
