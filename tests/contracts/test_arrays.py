"""Arrays as users hold them, and ``out=``."""

import numpy as np
import pandas as pd
import pytest

from numbaops.testing import LAYOUTS, assert_close

from ..cases import cast, is_float, only_if
from ..devices import leaves, mapped
from . import assert_same_bits, assert_same_parameters, calls

takes_out = only_if(lambda case: case.record.forward.has_out)
takes_data = only_if(lambda case: any(map(is_float, leaves(case.example))))


def each_array(function, arguments, skip=()):
    """The arguments with `function` applied to one array at a time, and then to all."""
    names = [name for name, value in arguments.items() if name not in skip]
    names = [name for name in names if any(isinstance(leaf, np.ndarray) for leaf in leaves(arguments[name]))]
    for chosen in *([name] for name in names), names:
        changed = {
            name: mapped(lambda x: function(x) if isinstance(x, np.ndarray) else x, arguments[name])
            for name in chosen
        }
        yield {**arguments, **changed}


def assert_same_result(case, actual, expected):
    """A product reads strided operands where they lie, and may then add in another order."""
    if all(kind.contiguous for kind in case.record.forward.arrays.values()):
        assert_same_bits(actual, expected)
    else:
        assert_close(actual, expected)


@pytest.mark.quick
def test_any_layout_gives_the_result_of_a_clean_copy(case):
    for function, arguments in calls(case, cast(case.example, np.float32)):
        expected = function(**arguments)
        for layout in LAYOUTS.values():
            for changed in each_array(layout, arguments, skip=case.updates):
                assert_same_result(case, function(**changed), expected)


@pytest.mark.quick
@only_if(lambda case: case.updates)
def test_an_update_reaches_an_array_in_any_layout(case):
    expected = cast(case.example, np.float32)
    case.op(**expected)
    for name, layout in LAYOUTS.items():
        arguments = cast(case.example, np.float32)
        arguments.update({key: mapped(layout, arguments[key]) for key in case.updates})
        if name == "read_only":
            with pytest.raises(ValueError, match=f"{case.name}: .* read-only"):
                case.op(**arguments)
        else:
            case.op(**arguments)
            assert_close([arguments[key] for key in case.updates], [expected[key] for key in case.updates])


def test_containers_give_the_result_of_an_array(case, tmp_path):
    def memory_mapped(x):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, x)
        return np.load(path, mmap_mode="r")

    def from_pandas(x):
        return pd.Series(x) if x.ndim == 1 else pd.DataFrame(x) if x.ndim == 2 else x

    def narrow_integers(x):
        return x.astype(np.int16 if x.min(initial=0) < 0 else np.uint16) if x.dtype.kind == "i" else x

    for function, arguments in calls(case, case.example):
        expected = function(**arguments)
        for container in np.ndarray.tolist, memory_mapped, from_pandas, narrow_integers:
            if not (
                case.updates and container is np.ndarray.tolist
            ):  # to an optimizer, a list is several arrays
                *_, changed = each_array(container, arguments, skip=case.updates)
                assert_same_result(case, function(**changed), expected)


@only_if(lambda case: case.backward)
def test_a_broadcast_gradient_gives_the_result_of_its_copy(case):
    grad = mapped(
        lambda g: g if g is None else np.broadcast_to(0.5, g.shape), case.gradient_for(case.example)
    )
    copy = mapped(lambda g: g if g is None else g.copy(), grad)
    assert_same_result(case, case.backward(grad, **case.example), case.backward(copy, **case.example))


@pytest.mark.quick
@takes_data
def test_float16_is_computed_in_float32(case):
    half = cast(case.example, np.float16)
    for function, arguments in calls(case, half):
        single = leaves(function(**cast(arguments, np.float32)))
        with np.errstate(over="ignore"):
            expected = [np.asarray(y, np.float16) if is_float(np.asarray(y)) else y for y in single]
        assert_same_bits(function(**arguments), expected)


@only_if(lambda case: not case.updates and sum(map(is_float, case.example.values())) > 1)
def test_mixed_dtypes_promote(case):
    arguments = cast(case.example, np.float32)
    wide = cast(arguments, np.float64)
    first = next(name for name, value in arguments.items() if is_float(value))
    assert_same_bits(case.op(**{**arguments, first: wide[first]}), case.op(**wide))


@pytest.mark.quick
@takes_out
@pytest.mark.parametrize("layout", ["contiguous", "stepped", "big_endian"])
def test_out_receives_what_the_allocating_call_returns(case, layout):
    for function, arguments in calls(case, cast(case.example, np.float32)):
        expected = function(**arguments)
        out = mapped(lambda y: y if y is None else LAYOUTS[layout](np.ones_like(np.asarray(y))), expected)
        returned = function(**arguments, out=out)
        assert all(a is b for a, b in zip(leaves(returned), leaves(out)))
        assert_same_bits(out, expected)


@pytest.mark.quick
@takes_out
def test_a_wrong_out_is_rejected_with_nothing_written(case):
    faults = [
        (lambda y: np.ones((*y.shape, 2), y.dtype), ValueError),
        (lambda y: y.astype(np.float64 if y.dtype != np.float64 else np.float32), TypeError),
        (LAYOUTS["read_only"], ValueError),
        (np.ndarray.tolist, (TypeError, ValueError)),
    ]
    for function, arguments in calls(case, cast(case.example, np.float32)):
        expected = function(**arguments)
        for make_wrong, error in faults:
            out = [y if y is None else np.ones_like(np.asarray(y)) for y in leaves(expected)]
            last = max(i for i, y in enumerate(out) if y is not None)
            out[last] = make_wrong(out[last])
            with pytest.raises(error, match=f"{function.__name__}: .*out"):
                function(**arguments, out=tuple(out) if isinstance(expected, tuple) else out[0])
            assert all(y is None or np.all(np.asarray(y) == 1) for y in out)


@pytest.mark.quick
def test_the_reference_and_the_backward_take_the_forwards_parameters(case):
    assert_same_parameters(case)
