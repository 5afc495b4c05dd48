import tracemalloc

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import numbaops as nb
from numbaops import reference
from numbaops._ops.optimizers import overlaps
from numbaops.testing import assert_close

from ..cases import normal

SHAPES = [(5, 7), (33,), (2, 3, 4)]


def parameters():
    return [normal(*shape) for shape in SHAPES]


def blank():
    return [np.zeros(shape) for shape in SHAPES]


def gradients(params, step):
    """Of a noisy quadratic, so that an error in one step reaches the next."""
    return [np.asarray(param) + normal(*param.shape, seed=step) for param in params]


def follow_torch(torch, make, our_step):
    ours, theirs = parameters(), [torch.tensor(param) for param in parameters()]
    optimizer = make(theirs)
    for step in range(1, 101):
        for param, grad in zip(theirs, gradients(theirs, step)):
            param.grad = torch.tensor(grad)
        optimizer.step()
        our_step(ours, gradients(ours, step), step)
    assert_close(ours, [param.numpy() for param in theirs], 1e-10, 1e-12)


@pytest.mark.parametrize("options", [{}, {"momentum": 0.9}, {"momentum": 0.9, "nesterov": True}])
def test_sgd_follows_pytorch(torch, options):
    options, velocity = {"lr": 0.02, "weight_decay": 0.1, **options}, blank() if options else None
    follow_torch(
        torch,
        lambda params: torch.optim.SGD(params, **options),
        lambda params, grads, step: nb.sgd_step(params, grads, velocity, **options),
    )


def test_adam_follows_pytorch(torch):
    m, v = blank(), blank()
    follow_torch(
        torch,
        lambda params: torch.optim.AdamW(params, 0.02, weight_decay=0.1),
        lambda params, grads, step: nb.adam_step(params, grads, m, v, step, 0.02, weight_decay=0.1),
    )


def test_lamb_follows_optax():
    jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")
    ours, theirs, m, v = parameters(), parameters(), blank(), blank()
    with jax.enable_x64(True):
        optimizer = optax.lamb(0.02, weight_decay=0.1)
        state, update = optimizer.init(theirs), jax.jit(optimizer.update)
        for step in range(1, 101):
            updates, state = update(gradients(theirs, step), state, theirs)
            theirs = [param + np.asarray(change) for param, change in zip(theirs, updates)]
            nb.lamb_step(ours, gradients(ours, step), m, v, step, 0.02, weight_decay=0.1)
    assert_close(ours, theirs, 1e-10, 1e-12)


@pytest.mark.parametrize(
    ("dtype", "scale"), [(np.float32, 1e20), (np.float32, 1e-30), (np.float64, 1e200), (np.float64, 1e-200)]
)
def test_clipping_a_huge_or_tiny_gradient(ops, dtype, scale):
    grads = [np.array([3 * scale], dtype), np.array([4 * scale], dtype)]
    limit = min(scale, 1)
    assert_allclose(ops.clip_grad_norm(grads, limit), 5 * scale, rtol=1e-6)
    assert_allclose(grads, [[0.6 * limit], [0.8 * limit]], rtol=1e-6)


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_norm_that_is_not_finite_leaves_the_gradients_alone(ops, value):
    grad = np.float32([value, 1])
    assert_array_equal(ops.clip_grad_norm([grad], 1), value)
    assert_array_equal(grad, [value, 1])


@pytest.mark.parametrize(("start", "grad", "end"), [(0, 1, -0.5), (2, 0, 2)])
def test_the_trust_ratio_is_one_at_zero(ops, start, grad, end):
    param, grad, m, v = (np.full(3, value, np.float32) for value in (start, grad, 0, 0))
    ops.lamb_step(param, grad, m, v, 1, lr=0.5)
    assert_allclose(param, end, rtol=1e-5)


def test_egdd_finds_the_direction_of_huge_vectors(ops):
    param, grad, velocity, mean, gain = (np.full(3, value, np.float32) for value in (0, 1e25, 1e20, 0, 1))
    lr_scale = np.ones(1, np.float32)
    ops.egdd_step(param, grad, velocity, mean, gain, lr_scale, 1, 0.1, scale_lr=1.0)
    assert_allclose(lr_scale, np.e, rtol=1e-6)


@pytest.mark.parametrize("name", ["adam_step", "lamb_step"])
def test_a_sparse_step_has_the_bits_of_the_dense_step(ops, name):
    rows, values = np.array([[40, 0], [40, 59]]), np.float32(normal(2, 2, 101))  # row 40 spans two blocks
    dense = np.zeros((60, 101), np.float32)
    np.add.at(dense, rows, values)
    results = []
    for grad, options in (values, {"rows": rows}), (dense, {}):
        param, m, v = (np.float32(normal(60, 101, seed=seed)) ** 2 for seed in range(3))
        getattr(ops, name)(param, grad, m, v, 2, weight_decay=0.1, **options)
        results.append((param, m, v))
    assert_array_equal(*results)


def test_strided_parameters_are_updated_with_nothing_their_size_allocated():
    memory, grad = np.float32(normal(300, 2, 401)), np.float32(normal(300, 401))
    param, m, v = memory[::-1, 0], memory[:, 1], np.ones_like(grad)
    nb.lamb_step(param, grad, m, v, 1)  # compiling allocates
    expected = [np.float64(x) for x in (param, grad, m, v)]
    reference.lamb_step(*expected, 2, lr=0.1)
    tracemalloc.start()
    nb.lamb_step(param, grad, m, v, 2, lr=0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < grad.nbytes / 10
    assert_close([param, grad, m, v], [np.float32(x) for x in expected])


def test_a_strided_parameter_on_the_gpu_is_updated_where_it_lies(gpu):
    from numbaops._runtime.cuda import download, export
    from numbaops._runtime.device_array import DeviceArray

    memory = DeviceArray.wrap(nb.to_device(np.zeros((3, 4), np.float32)))
    nb.sgd_step(export(memory[::-1, ::2]), nb.to_device(np.float32([[1, 2], [3, 4], [5, 6]])), lr=1.0)
    assert_array_equal(download(memory), [[-5, 0, -6, 0], [-3, 0, -4, 0], [-1, 0, -2, 0]])


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    ("name", "corrupt", "error", "message"),
    [
        ("param", lambda x: [*x[:2], read_only(x[2])], ValueError, r"param\[2\] is read-only"),
        ("m", lambda x: [*x[:2], x[2].T], ValueError, r"m\[2\] has shape \(4, 3, 2\)"),
        ("v", lambda x: [*x[:2], np.float32(x[2])], TypeError, r"v\[2\] has dtype float32"),
        ("v", lambda x: [x[0], x[0].ravel()[:33], x[2]], ValueError, r"v\[.\] and v\[.\] overlap"),
        ("grad", lambda x: x[:2], ValueError, "grad has 2 arrays, but param has 3"),
        ("grad", lambda x: [*x[:2], None], TypeError, r"grad\[2\] must be an array"),
        ("m", lambda x: x[0], TypeError, "m must be a list"),
        ("rows", lambda x: [None, None, np.array([0, 2])], IndexError, "rows holds 2"),
    ],
)
def test_a_fault_late_in_a_list_changes_nothing(name, corrupt, error, message):
    arguments = {"param": parameters(), "grad": parameters(), "m": blank(), "v": blank(), "rows": None}
    with pytest.raises(error, match=f"^adam_step: {message}"):
        nb.adam_step(**{**arguments, name: corrupt(arguments[name])}, step=1)
    assert_close([arguments[key] for key in ("param", "m", "v")], [parameters(), blank(), blank()], 0, 0)


@pytest.mark.parametrize("step", [nb.sgd_step, numba.njit(lambda param, grad: nb.sgd_step(param, grad))])
def test_a_gradient_may_overlap_its_parameter(step):
    memory = normal(100)
    step(memory[1:], memory[:-1])
    assert_allclose(memory[1:], normal(100)[1:] - 0.01 * normal(100)[:-1])


def test_a_list_may_mix_dtypes_or_be_empty():
    grads = [np.float32([3]), np.float64([4])]
    assert nb.clip_grad_norm(grads, 2.5) == 5
    assert_array_equal(grads, [[1.5], [2]])
    assert nb.clip_grad_norm([], 1) == 0


def test_flat_views_tile_one_zeroed_buffer():
    flat, views = nb.flat_views([(2, 3), (), 4, (0, 2)], np.float64)
    assert [view.shape for view in views] == [(2, 3), (), (4,), (0, 2)]
    for k, view in enumerate(views):
        view += k
    assert_close(flat, np.float64([0] * 6 + [1] + [2] * 4), 0, 0)


def test_flat_views_on_the_gpu_share_their_buffer(gpu):
    grad = nb.to_device(np.ones(2, np.float32))
    flat, (_, bias) = nb.flat_views([(1, 3), (2,)], like=grad)
    nb.sgd_step(bias, grad, lr=1.0)
    assert_array_equal(nb.to_numpy(flat), [0, 0, 0, -1, -1])


@pytest.mark.parametrize(
    ("arguments", "error"),
    [((3,), TypeError), (([(2, -1)],), ValueError), (([2.5],), TypeError), (([2], int), TypeError)],
)
def test_flat_views_rejects_bad_input(arguments, error):
    with pytest.raises(error, match=r"^flat_views: "):
        nb.flat_views(*arguments)


def test_repeated_rows_that_cancel_keep_what_is_left():
    param = np.zeros((1, 1), np.float32)
    nb.sgd_step(param, np.float32([[1e8], [1], [-1e8]]), lr=1.0, rows=np.zeros(3, np.int64))
    assert param[0, 0] == -1


STEPS = {
    "sgd": lambda ops, p, g, s, step: ops.sgd_step(p, g, s[0], 1e-3, 0.9),
    "adam": lambda ops, p, g, s, step: ops.adam_step(p, g, *s[:2], step),
    "lamb": lambda ops, p, g, s, step: ops.lamb_step(p, g, *s[:2], step),
    "egdd": lambda ops, p, g, s, step: ops.egdd_step(p, g, *s, step, 1e-3),
}


def trained(ops, name, grads, dtype, start=0.0):
    """A float16 parameter and its state of `dtype`, after a step for each row of `grads`."""
    param = np.full(grads.shape[1], start, np.float16)
    state = [np.full(param.shape, value, dtype) for value in (0, 0, 1)] + [np.ones(1, dtype)]
    for step, grad in enumerate(np.float16(grads), 1):
        STEPS[name](ops, param, grad, state, step)
    return param, state


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_adam_in_float16_survives_a_square_that_underflows(ops, dtype):
    assert_allclose(trained(ops, "adam", np.array([[1e-3], [0]]), dtype)[0], -0.00167, rtol=5e-3)


@pytest.mark.parametrize("name", STEPS)
def test_a_float16_parameter_takes_float32_state(ops, name):
    grads = 1e-3 * normal(3, 5)
    (param, state), expected = (trained(module, name, grads, np.float32, 0.01) for module in (ops, reference))
    assert_allclose(param, expected[0], rtol=2e-3)
    assert_allclose(np.concatenate(state), np.concatenate(expected[1]), rtol=2e-3)


@pytest.mark.parametrize("name", ["adam", "lamb"])
def test_float16_moments_move_a_parameter_no_further_than_float32_ones(name):
    """Gradients of every size, which are steady, noisy, a single one, and a late spike."""
    sizes, steps = 10.0 ** np.arange(-7, 4.5, 0.5), np.arange(400)[:, None]
    patterns = steps >= 0, normal(400, 1), steps == 0, np.where(steps == 300, 1, 1e-3)
    grads = np.hstack([pattern * sizes for pattern in patterns])
    (half, state), (single, _) = (trained(nb, name, grads, dtype, 0.01) for dtype in (np.float16, np.float32))
    assert np.isfinite(np.concatenate(state)).all()
    assert (np.abs(half - 0.01) < 2 * np.abs(single - 0.01) + 0.05).all()


def test_float16_velocity_saturates(ops):
    param, state = trained(ops, "sgd", np.full((3, 1), 6e4), np.float16)
    assert state[0] == 65504
    assert np.isfinite(param)


VIEWS = {
    "columns": lambda x: list(x.T),
    "reversed columns": lambda x: list(x[::-1].T),
    "tiles": lambda x: [x[i : i + 2, j : j + 2] for i in (0, 2, 4) for j in range(0, 2000, 2)],
    "interleaved": lambda x: [x[i::2, j] for i in (0, 1) for j in range(1000)],
    "mixed steps": lambda x: [x[:: 2 + j % 2, j] for j in range(2000)],
}


@pytest.mark.parametrize("name", VIEWS)
def test_many_views_of_one_matrix_are_not_compared_in_pairs(name, monkeypatch):
    memory, compared = np.zeros((6, 2000), np.float32), []
    monkeypatch.setattr(np, "shares_memory", lambda *pair: compared.append(pair))
    monkeypatch.setattr(overlaps, "_pair_by_elements", compared.append)
    params = VIEWS[name](memory)
    nb.sgd_step(params, VIEWS[name](np.ones_like(memory)), lr=1.0)
    assert not compared
    assert_array_equal(np.concatenate(params, None), -1)


def test_columns_on_the_gpu_are_apart(gpu):
    from numbaops._runtime.cuda import download, export
    from numbaops._runtime.device_array import DeviceArray

    memory = DeviceArray.wrap(nb.to_device(np.float32([[1, 2, 3], [4, 5, 6]])))
    a, b, c = (export(memory[:, j]) for j in range(3))
    nb.sgd_step([a, b], [b, c], lr=1.0)
    assert_array_equal(download(memory), [[-1, -1, 3], [-1, -1, 6]])
    with pytest.raises(ValueError, match=r"param\[.\] and param\[.\] overlap"):
        nb.sgd_step([a, export(memory[1, :2])], [c, c])


@pytest.mark.parametrize("neighbours", [0, overlaps.NEIGHBOURS])
def test_overlaps_are_found_exactly(neighbours, monkeypatch):
    monkeypatch.setattr(overlaps, "NEIGHBOURS", neighbours)
    rng, memory, found = np.random.default_rng(0), np.zeros(720, np.float32), []

    def view():
        x = memory[rng.integers(3) :][:600].reshape([(5, 6, 20), (30, 20), (600,)][rng.integers(3)])
        return x[tuple(slice(rng.integers(n), None, rng.choice([-7, 1, 2, 3, 20, 600])) for n in x.shape)]

    for _ in range(1500):
        arrays = [view() for _ in range(rng.integers(2, 5))]
        pairs = [
            (a, b)
            for a, x in enumerate(arrays)
            for b, y in enumerate(arrays)
            if a != b and np.shares_memory(x, y)
        ]
        found.append(overlaps.overlapping_pair(arrays))
        assert found[-1] in (pairs or [None])
    assert 200 < found.count(None) < 1300
