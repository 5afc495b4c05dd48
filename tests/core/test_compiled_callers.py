"""What users' ``@njit`` functions may pass, and the errors that they get."""

import numba
import numpy as np
import pytest
from numpy.exceptions import AxisError
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb

X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)


def test_errors_match_pythons():
    for call, arguments, error in [
        (lambda x, axis: nb.softmax(x, axis), (X, 5), AxisError),
        (lambda a, b: nb.add(a, b), (X, X.T.copy()), ValueError),
        (lambda x, out: nb.tanh(x, out=out), (X, X[:2].copy()), ValueError),
    ]:
        messages = []
        for function in call, numba.njit(call):
            with pytest.raises(error) as raised:
                function(*arguments)
            messages.append(str(raised.value))
        assert messages[0] == messages[1]


def test_what_types_alone_rule_out_fails_at_compile_time():
    with pytest.raises(ValueError, match="gelu: approximate must be one of"):
        numba.njit(lambda x: nb.gelu(x, "fast"))(X)
    with pytest.raises(TypeError, match="tanh: x has dtype complex"):
        numba.njit(lambda x: nb.tanh(x))(X.astype(complex))


def test_layouts_integers_and_scalars_are_converted():
    @numba.njit
    def call(x, integers):
        return nb.tanh(x.T), nb.add(x, 1.5), nb.sqrt(integers), nb.exp(0.0)

    frozen = X.copy()
    frozen.flags.writeable = False
    for got, want in zip(call(frozen, np.arange(3)), call.py_func(frozen, np.arange(3))):
        assert_array_equal(got, want)
        assert np.asarray(got).dtype == want.dtype


def test_out_may_be_strided_or_overlap_an_input():
    @numba.njit
    def call(x, strided, memory):
        nb.tanh(x, out=strided)
        nb.softmax(memory[:-1], out=memory[1:])

    strided, memory = np.zeros((4, 3), np.float32).T, X.ravel().copy()
    call(X, strided, memory)
    assert_array_equal(strided, nb.tanh(X))
    assert_array_equal(memory[1:], nb.softmax(X.ravel()[:-1]))


def test_options_may_be_arguments_and_saved_values_pass_through():
    @numba.njit
    def call(x, form, slope):
        y, saved = nb.softmax_forward(nb.leaky_relu(nb.gelu(x, approximate=form), slope))
        return nb.softmax_backward(x, y, saved=saved)

    assert_allclose(call(X, "tanh", 1), call.py_func(X, "tanh", 1))


def test_nothing_leaks():
    from .scripts import run

    script = """
        from numba.core.runtime import rtsys
        call = numba.njit(lambda x, out: nb.add_backward(x, x, nb.tanh(x.T, out=out).T[0]))
        call(np.ones((3, 4), np.float32), np.ones((4, 3), np.float32))
        counts = rtsys.get_allocation_stats()
        print(counts.alloc > 0, counts.alloc - counts.free)
    """
    assert run(script, NUMBA_NRT_STATS=1) == "True 0"


def test_outputs_may_be_inputs_but_not_each_other():
    @numba.njit
    def call(grad, a, b, da, db):
        nb.multiply_backward(grad, a, b, out=(da, db))

    grad, a, b = np.ones((2, 3), np.float32), np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([2, 3, 4])
    with pytest.raises(ValueError, match=r"multiply_backward: .* overlap"):
        call(grad, a, b, a, a[1])
    call(grad, a, b, a, b)
    assert (a.tolist(), b.tolist()) == ([[2, 3, 4], [2, 3, 4]], [5, 7, 9])


def test_a_broadcast_out_is_rejected():
    out = np.lib.stride_tricks.as_strided(np.zeros(4, np.float32), (3, 4), (0, 4))
    with pytest.raises(ValueError, match="tanh: out is a broadcast view"):
        numba.njit(lambda x, out: nb.tanh(x, out=out))(X, out)
    assert not out.any()
