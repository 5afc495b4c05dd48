"""A formula of several functions runs on several vectors at once, and shares work with its slopes."""

import mpmath
import numpy as np
import pytest
from llvmlite import binding, ir
from numba import types
from numpy.testing import assert_allclose

import numbaops as nb
from numbaops._compiler.value import llvm_type
from numbaops._lang import LANES, Value, backward_expression, trace
from numbaops._lang.expressions import RUN, is_long_chain, on_run
from numbaops._lang.expressions.derivatives import SLOPES

from ..cases import normal, uniform
from ..contracts import assert_same_bits

pytestmark = pytest.mark.xdist_group("user")


@nb.elementwise
def waves(x, gain):
    return np.sin(gain * x) * np.tanh(nb.softplus(x)) + x * gain


def unusual(*shape):
    """Here and there is a value that takes a rare branch, or is not finite."""
    x = normal(*shape).astype(np.float32)
    x.flat[5::97] = np.resize([3e7, 25.0, -np.inf, np.nan], len(x.flat[5::97]))
    return x


def test_only_long_formulas_take_runs():
    assert is_long_chain(waves.record.derivative)
    assert not is_long_chain(nb.elementwise(lambda x: np.maximum(x * x + x, 1) - x).record.derivative)


def test_every_primitive_can_take_turns_in_a_run():
    """That fails if `rarely` is not its last step. Emitting the code shows it, without compiling."""

    def everything(a, b):
        return (*[f(a) for f in SLOPES], a % b, a // b, np.fmod(a, b), np.arctan2(a, b), np.hypot(a, b))

    vector = llvm_type(types.float32, vector=True)
    for expression in trace(everything, 2), backward_expression(trace(everything, 2)):
        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [vector] * 2), "run")
        builder = ir.IRBuilder(function.append_basic_block())
        run = [[Value(builder, types.float32, x)] * expression.inputs for x in function.args]
        assert len(on_run(expression, run)) == 2
        builder.ret_void()
        binding.parse_assembly(str(function.module)).verify()


@pytest.mark.parametrize("gain_shape", [(3, 2500), (3, 1), (2500,)])
def test_a_run_has_the_bits_of_single_vectors(gain_shape):
    x, gain = unusual(3, 2500), uniform(*gain_shape).astype(np.float32)
    grad, width = normal(3, 2500, seed=1).astype(np.float32), RUN * LANES - 1

    def results(grad, x, gain):
        return np.stack([waves(x, gain), waves.backward(grad, x, gain)[0]])

    parts = [
        results(*[np.broadcast_to(a, x.shape)[row, start : start + width] for a in (grad, x, gain)])
        for row in range(3)
        for start in range(0, 2500, width)
    ]
    assert_same_bits(results(grad, x, gain), np.hstack(parts).reshape(2, 3, 2500))


@pytest.mark.parametrize("gain_shape", [(37, 1), (2500,), ()])
def test_sums_over_runs_take_every_term(gain_shape):
    x, gain, grad = normal(37, 2500), uniform(*gain_shape), normal(37, 2500, seed=1)
    terms = grad * x * (np.cos(gain * x) * np.tanh(np.logaddexp(x, 0)) + 1)
    for backward in waves.backward, nb.jit(waves.backward):
        assert_allclose(backward(grad, x, gain)[1], nb.reference.sum_to(terms, gain_shape), 1e-9, 1e-10)


def test_a_fused_loop_takes_the_rare_branches():
    x = unusual(70_001)
    assert_allclose(nb.jit(lambda x: waves(x, 1.0))(x), waves(x, 1.0), 1e-5, 1e-6)


@pytest.mark.parametrize("dtype, end", [(np.float32, 40), (np.float64, 300)])
@pytest.mark.parametrize(
    "formula, slope",
    [(np.tanh, lambda x: mpmath.sech(x) ** 2), (nb.softplus, lambda x: 1 / (1 + mpmath.exp(-x)))],
    ids=["tanh", "softplus"],
)
def test_a_derived_slope_is_accurate_where_it_is_tiny(formula, slope, dtype, end):
    x = np.concatenate([np.linspace(-end, end, 401), np.linspace(-21, 21, 1001)]).astype(dtype)
    with mpmath.workdps(40):
        expected = [float(slope(mpmath.mpf(float(value)))) for value in x]
    found = nb.elementwise(lambda x: formula(x)).backward(np.ones_like(x), x)
    assert_allclose(found, expected, 8 * np.finfo(dtype).eps)
