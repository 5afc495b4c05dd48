"""Large arrays that are not in C order are read where they lie."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numbaops as nb
from numbaops._dispatch import convert
from numbaops.testing import assert_close

from .cases import normal

VIEWS = {
    "transposed": lambda x: x.reshape(-1, 600).T,
    "on whole lines": lambda x: x.ravel()[: 1 << 16].reshape(512, 128).T,
    "channels last": lambda x: x.transpose(0, 2, 1),
    "cut": lambda x: x[:, 1:, 3:],
    "stepped": lambda x: x[..., ::2],
    "reversed": lambda x: x[::-1, :, ::-1],
    "repeated": lambda x: np.broadcast_to(x[:, :1], x.shape),
}


def uncopied(function, *args):
    """The call's result, in C order, after no copy of a large array."""
    with mock.patch.object(convert, "copy_on_host", wraps=convert.copy_on_host) as copy:
        result = function(*args)
    assert all(call.args[0].size < 1 << 14 for call in copy.call_args_list)
    assert all(np.asarray(y).flags.c_contiguous for y in (result if type(result) is tuple else [result]))
    return result


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_an_elementwise_op_gives_the_bits_of_a_copy(view, dtype):
    x = view(normal(2, 70, 600).astype(dtype))
    dense = x.copy()
    for op, *args in [
        (nb.gelu, x),
        (nb.elu, x, 0.3),
        (nb.add, x, x),
        (nb.multiply, x, 3.0),
        (nb.subtract, dense[..., :1], x),
        (nb.tanh_backward, dense, x),
        (nb.multiply_backward, x, dense, x),
    ]:
        assert_array_equal(uncopied(op, *args), op(*[a.copy() if hasattr(a, "copy") else a for a in args]))


@pytest.mark.parametrize("name", "sum mean norm var max logsumexp argmin".split())
@pytest.mark.parametrize("axis", [0, -1, (0, 1), (2, 0), None])
def test_a_reduction_gives_the_result_of_a_copy(name, axis):
    op, x = getattr(nb, name), np.float32(normal(30, 40, 50).round(1)).transpose(1, 2, 0)  # with ties
    may_copy = name == "argmin" and axis in [(2, 0), None]
    for keepdims in False, True:
        assert_close(
            op(x, axis, keepdims) if may_copy else uncopied(op, x, axis, keepdims),
            op(x.copy(), axis, keepdims),
        )
    if name != "argmin":
        y, pullback = nb.vjp(op, x, axis)
        assert_close(pullback(y), op.backward(y, x.copy(), axis))


def test_bad_input_gets_its_usual_error():
    x = np.ones((300, 200)).T
    with pytest.raises(ValueError, match=r"^add: a and b have shapes"):
        nb.add(x, x.T)
    with pytest.raises(ValueError, match=r"^sum: axis is \(0, -2\), which repeats"):
        nb.sum(x, (0, -2))
