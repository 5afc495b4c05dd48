"""What a call writes to may share memory with what it reads: the result is that of separate arrays."""

import itertools
import zlib

import numpy as np
import pytest

import numbaops as nb
from numbaops._runtime.device_array import DeviceArray

from ..cases import cast, is_float, only_if, uniform
from ..devices import leaves, mapped
from . import assert_same_bits, calls

takes_out = only_if(lambda case: case.record.forward.has_out)
broadcasts = only_if(lambda case: case.record.forward.elementwise and "b" in case.example)

PLACEMENTS = "same", "view", "next", "after", "before", "broadcast"
"""Where an output lies. See `share`."""


class Host:
    """How to put arrays on a device, and make views of a buffer of bytes there."""

    put = staticmethod(np.array)
    get = staticmethod(np.array)

    @staticmethod
    def view(buffer, offset, shape, dtype, strides=None):
        return np.ndarray(shape, dtype, buffer, offset, strides)


class Gpu:
    put = staticmethod(nb.to_device)
    get = staticmethod(nb.to_numpy)

    @staticmethod
    def view(buffer, offset, shape, dtype, strides=None):
        return DeviceArray.wrap(buffer).restride(shape, strides, dtype, offset)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return Host if request.param == "cpu" else Gpu


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


def is_array(x):
    return isinstance(x, np.ndarray)


def share(device, x, y, placement, rng):
    """A view with the values of `x`, one shaped like `y` that overlaps it, and the same `x` on its own.

    - same, view: they start together. With "same" they are one object, if they are alike.
    - next: `y` starts one element later.
    - after, before: `y` starts, or ends, at a random place within `x`. Their dtypes may differ.
    - broadcast: they start together, and `x` repeats its first row through a stride of zero.
    """
    x = device.get(device.put(x))  # without gaps, but on the host still in its order, which products heed
    margin, strides = -(-y.nbytes // 8) * 8, x.strides
    shifts = {
        "next": y.itemsize * (x.nbytes > y.itemsize),
        "after": y.itemsize * rng.integers(-(-x.nbytes // y.itemsize)),
        "before": -y.itemsize * rng.integers(y.size),
    }
    memory = np.zeros(2 * margin + x.nbytes, np.uint8)
    Host.view(memory, margin, x.shape, x.dtype, strides)[...] = x
    if placement == "broadcast" and is_float(x) and x.ndim > 1:
        strides = (0, *strides[1:])
    buffer = device.put(memory)
    source, alone = (device.view(b, margin, x.shape, x.dtype, strides) for b in (buffer, device.put(memory)))
    if placement == "same" and (x.shape, x.dtype) == (y.shape, y.dtype):
        return source, source, alone
    return source, device.view(buffer, margin + int(shifts.get(placement, 0)), y.shape, y.dtype), alone


def with_leaves(tree, values):
    values = iter(values)
    return mapped(lambda _: next(values), tree)


def fetched(device, tree):
    return mapped(lambda y: y if y is None else device.get(y), tree)


def check_each_out_against_each_input(device, function, arguments, rng, placements=PLACEMENTS):
    """One call puts every output on a different input, and a rotation then covers all the pairs."""
    given = leaves(arguments)
    placed = [device.put(x) if is_array(x) else x for x in given]
    results = fetched(device, function(**with_leaves(arguments, placed)))
    inputs = [i for i, x in enumerate(given) if is_array(x) and x.size]
    outputs = [(k, y) for k, y in enumerate(leaves(results)) if y is not None and y.size]
    inputs += [None] * (len(outputs) - len(inputs))
    for placement, turn in itertools.product(placements, range(len(inputs))):
        shared, apart, out = list(placed), list(placed), [None] * len(leaves(results))
        for i, (k, y) in zip(inputs[turn:] + inputs[:turn], outputs):
            if i is not None:
                shared[i], out[k], apart[i] = share(device, given[i], y, placement, rng)
        expected = results
        if placement == "broadcast":
            expected = fetched(device, function(**with_leaves(arguments, apart)))
            if any(leaves(expected)[k].shape != y.shape for k, y in outputs):
                continue  # the repeated rows change how many results there are, so `out` no longer fits
        returned = function(**with_leaves(arguments, shared), out=with_leaves(results, out))
        assert all(y is None or y is same for y, same in zip(out, leaves(returned)))
        try:
            assert_same_bits(fetched(device, returned), expected)
        except AssertionError as error:
            error.add_note(f"{function.__name__}, placement {placement!r}, rotation {turn}")
            raise


@pytest.mark.quick
@takes_out
def test_small_arrays(case, rng):
    for function, arguments in calls(case, cast(case.example, np.float32)):
        check_each_out_against_each_input(Host, function, arguments, rng)


@takes_out
def test_tuned_sizes(case, rng):
    for large in case.large():
        for function, arguments in calls(case, cast(large, np.float32)):
            check_each_out_against_each_input(Host, function, arguments, rng, ["same", "next", "before"])


@takes_out
def test_gpu_arrays(case, rng, gpu):
    placements = PLACEMENTS if case.record.forward.elementwise else ["same", "after"]  # emulation is slow
    for function, arguments in calls(case, cast(case.example, np.float32)):
        check_each_out_against_each_input(Gpu, function, arguments, rng, placements)


@only_if(lambda case: case.record.saving and case.backward and not case.updates)
def test_saved_values_count_as_inputs(case, rng):
    arguments = cast(case.example, np.float32)
    saved = case.record.saving.public(**arguments)[1]
    arguments = {"grad": case.gradient_for(arguments), **arguments, "saved": saved}
    check_each_out_against_each_input(Host, case.backward, arguments, rng, ["same", "next", "before"])


def check_broadcast(device, case, shapes, rng):
    for order in shapes, shapes[::-1]:
        arguments = {key: uniform(*shape, low=0.5, high=2, seed=key) for key, shape in zip("ab", order)}
        if "condition" in case.example:
            arguments = {"condition": uniform(*shapes[0]) < 0.5, **arguments}
        for function, given in calls(case, cast(arguments, np.float32)):
            check_each_out_against_each_input(device, function, given, rng, ["same", "view"])


@broadcasts
def test_inputs_that_are_broadcast(case, device, rng):
    """Their gradients have their shapes, so `out` can be exactly an input that is read many times."""
    pairs = [((2, 3), (3,)), ((2, 3), (2, 1)), ((2, 1), (1, 3)), ((2, 3), ())]
    if device is Host:
        pairs += [((30, 3000), (3000,)), ((70, 1100), (1100,)), ((700, 100), (700, 1))]
    for shapes in pairs:
        check_broadcast(device, case, shapes, rng)


@only_if(lambda case: case.name == "multiply")
def test_broadcasts_with_short_last_axes(case, rng):
    """These have kernels of their own, which are the same for every formula."""
    for shapes in ((100, 3), (3,)), ((9000, 3), (9000, 1)), ((5000, 2, 3), (5000, 1, 3)):
        check_broadcast(Host, case, shapes, rng)


def test_a_gradient_may_overwrite_its_broadcast_input(device):
    a, b = device.put(np.float32([[1, 2, 3], [4, 5, 6]])), device.put(np.float32([2, 3, 4]))
    da, _ = nb.multiply_backward(device.put(np.ones((2, 3), np.float32)), a, b, out=(None, b))
    assert (device.get(da).tolist(), device.get(b).tolist()) == ([[2, 3, 4], [2, 3, 4]], [5, 7, 9])


@takes_out
def test_outputs_that_overlap_are_rejected_with_nothing_written(case, rng):
    for function, arguments in calls(case, cast(case.example, np.float32)):
        results = fetched(Host, function(**arguments))
        outputs = [(k, y) for k, y in enumerate(leaves(results)) if y is not None]
        for (i, x), (k, y) in itertools.combinations(outputs, 2):
            out = [None] * len(leaves(results))
            out[i], out[k], _ = share(Host, np.ones_like(x), y, "after", rng)
            before = out[i].base.copy()
            with pytest.raises(ValueError, match=f"{function.__name__}: .* overlap"):
                function(**arguments, out=with_leaves(results, out))
            assert (out[i].base == before).all()


def test_outputs_may_interleave(device):
    grad, a, b = (device.put(np.full(4, value, np.float32)) for value in (1, 2, 3))
    buffer = device.put(np.zeros(8, np.float32))
    even, odd = (device.view(buffer, offset, (4,), np.float32, (8,)) for offset in (0, 4))
    nb.multiply_backward(grad, a, b, out=(even, odd))
    assert device.get(buffer).tolist() == [3, 2] * 4
    with pytest.raises(ValueError, match="overlap"):
        nb.multiply_backward(grad, a, b, out=(even, device.view(buffer, 8, (4,), np.float32)))


@only_if(lambda case: case.updates)
def test_an_updated_array_may_overlap_what_is_only_read(case, device, rng):
    for arguments in case.example, *(case.large() if device is Host else ()):
        arguments = cast(arguments, np.float32)
        given = leaves(arguments)
        names = [name for name, value in arguments.items() for _ in leaves(value)]
        floats = [i for i, x in enumerate(given) if is_float(x) and x.size]
        updated = [i for i in floats if names[i] in case.updates]
        read = [i for i in floats if i not in updated]
        pairs = list(itertools.product(updated, read))
        if len(pairs) > 12:  # an optimizer's long lists of parameters
            pairs = rng.permutation(pairs)[:12]
        for (k, i), placement in itertools.product(pairs, ["same", "next", "before"]):
            shared, apart = ([device.put(x) if is_array(x) else x for x in given] for _ in range(2))
            shared[i], shared[k], _ = share(device, given[i], given[k], placement, rng)
            apart[i] = device.put(given[i].copy("C"))  # the op copies it so, and a product heeds the order
            apart[k] = device.put(device.get(shared[k]))
            for values in shared, apart:
                case.op(**with_leaves(arguments, values))
            assert_same_bits(*([device.get(values[j]) for j in updated] for values in (shared, apart)))
