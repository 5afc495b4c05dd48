"""The public functions take tensors, and take part in autograd and in compiled graphs."""

import os
import subprocess
import sys

import numpy as np
import pytest

import numbaops as nb
from numbaops._graph.evaluation import SIZED_BY_VALUES
from numbaops._interop.staging import flatten
from numbaops.testing import assert_close

from ..cases import cast, differentiable, normal, only_if
from ..devices import leaves, mapped
from . import as_function, case_named, expected_gradients, with_assignments

X = normal(3, 4)
SAMPLE = ["softmax", "multiply", "linear", "cross_entropy", "max_pool2d", "batch_norm", "topk", "lstm"]
shares_a_worker = pytest.mark.xdist_group("torch")


def tensors(torch, tree, **options):
    return mapped(lambda x: torch.tensor(x, **options) if isinstance(x, np.ndarray) else x, tree)


def arrays(tree):
    return mapped(lambda x: x.detach().numpy() if hasattr(x, "detach") else x, tree)


def test_importing_the_package_imports_no_framework():
    script = "import sys, numbaops; assert not {'torch', 'jax', 'dask'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_tensors_give_what_arrays_do(case, torch):
    arguments, given = cast(case.example, np.float32), tensors(torch, cast(case.example, np.float32))
    result = case.op(**given)
    assert_close(arrays(result), case.op(**arguments))
    assert_close(
        *([tree[name] for name in case.updates if name in tree] for tree in (arrays(given), arguments))
    )
    if any(map(torch.is_tensor, given.values())) and not case.updates:
        assert all(torch.is_tensor(y) for y in leaves(result))


@differentiable
def test_autograd_gives_what_the_backward_does(case, torch):
    arguments = cast(case.example, np.float32)
    f, inputs = as_function(case, arguments)
    grad, expected = expected_gradients(case, arguments)
    inputs = tensors(torch, inputs, requires_grad=True)
    results, grads = zip(*((y, g) for y, g in zip(leaves(f(*inputs)), leaves(grad)) if g is not None))
    assert_close(arrays(list(torch.autograd.grad(results, inputs, tensors(torch, grads)))), expected)


@only_if(lambda case: not case.updates and case.name not in SIZED_BY_VALUES)
def test_a_graph_knows_the_shapes_and_dtypes(case, torch):
    arguments = cast(case.example, np.float32)
    found = leaves(case.op(**tensors(torch, arguments, device="meta")))
    assert [(tuple(y.shape), str(y.dtype).removeprefix("torch.")) for y in found] == [
        (y.shape, y.dtype.name) for y in leaves(case.op(**arguments))
    ]


@shares_a_worker
@pytest.mark.parametrize("name", SAMPLE)
def test_gradcheck_passes(name, torch):
    f, inputs = as_function(case_named(name), case_named(name).example)
    assert torch.autograd.gradcheck(f, tensors(torch, inputs, requires_grad=True), fast_mode=True)


@shares_a_worker
@pytest.mark.parametrize("name", ["softmax", "tanh", "linear", "layer_norm", "max_pool2d"])
def test_gradgradcheck_passes(name, torch):
    f, inputs = as_function(case_named(name), case_named(name).example)
    assert torch.autograd.gradgradcheck(f, tensors(torch, inputs, requires_grad=True), fast_mode=True)


@shares_a_worker
@pytest.mark.parametrize("name", ["softmax", "linear", "cross_entropy", "topk"])
def test_opcheck_passes(name, torch):
    case = case_named(name)
    defaults = {key: parameter.default for key, parameter in case.record.forward.parameters.items()}
    arguments = tensors(torch, defaults | case.example)
    for key in case.record.gradients:
        arguments[key].requires_grad_()
    case.op(**arguments)  # loads the bridge
    torch.library.opcheck(torch.ops.numbaops.call.default, (name, *flatten(arguments)))


@shares_a_worker
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_a_model_compiles_to_one_graph(backend, torch):
    def loss(x, weight, target):
        hidden = nb.multiply(nb.softmax(nb.layer_norm(x.sin()), axis=0), 2.0)
        return nb.cross_entropy(nb.linear(nb.flip(hidden, 0), weight), target)

    compiled = torch.compile(loss, backend=backend, fullgraph=True)
    for rows in 3, 5:
        inputs = tensors(torch, [normal(rows, 4), normal(6, 4)], requires_grad=True)
        both = [f(*inputs, torch.arange(rows)) for f in (compiled, loss)]
        assert_close(*(arrays([y, *torch.autograd.grad(y, inputs)]) for y in both))


@shares_a_worker
def test_an_op_compiles_by_itself(torch):
    compiled = torch.compile(nb.softmax, backend="aot_eager", fullgraph=True)
    assert_close(arrays(compiled(torch.tensor(X, requires_grad=True), 0)), nb.softmax(X, 0))


@shares_a_worker
def test_a_numpy_constant_does_not_break_the_graph(torch):
    compiled = torch.compile(lambda x: nb.multiply(x, X), backend="aot_eager", fullgraph=True)
    assert_close(arrays(compiled(torch.tensor(X))), X * X)


def test_the_first_kernel_may_compile_during_an_export(torch, tmp_path):
    script = """if True:
        import torch, numbaops as nb
        class Model(torch.nn.Module):
            def forward(self, x):
                return nb.softmax(x)
        x = torch.ones(4)
        assert torch.export.export(Model(), (x,)).module()(x).tolist() == [0.25] * 4
    """
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    )


@shares_a_worker
def test_a_new_offset_does_not_compile_a_new_graph(torch):
    graphs, x = [], torch.tensor(X)
    backend = torch._dynamo.lookup_backend("aot_eager")
    compiled = torch.compile(
        lambda x, step: nb.dropout(x, 0.5, 7, step),
        backend=lambda *graph: graphs.append(1) or backend(*graph),
    )
    for step in range(2, 7):
        assert_close(compiled(x, step).numpy(), nb.dropout(X, 0.5, 7, step))
    assert len(graphs) == 2  # PyTorch first takes an integer for a constant


@shares_a_worker
@pytest.mark.filterwarnings("error:Dynamo")  # it warns if it strays into the fronts
def test_what_a_graph_cannot_hold_runs_between_graphs(torch):
    def f(boxes, total):
        nb.axpy(2.0, nb.add(boxes, 1.0, out=torch.empty_like(boxes)), total)
        return boxes[nb.nms(boxes, boxes[:, 3], 0.5)] * 2

    boxes, total = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [8, 8, 9, 9]]), torch.zeros(3, 4)
    assert torch.equal(torch.compile(f, backend="aot_eager")(boxes, total), boxes[[2, 1]] * 2)
    assert torch.equal(total, 2 * (boxes + 1))


@shares_a_worker
def test_out_is_the_tensors_own_memory(torch):
    out = torch.empty(4, 3, dtype=torch.float64).T
    assert nb.softmax(torch.tensor(X), out=out) is out
    assert_close(out.numpy(), nb.softmax(X))


@shares_a_worker
def test_an_optimizer_updates_a_list_of_parameters(torch):
    params = [torch.nn.Parameter(torch.tensor(X)), torch.nn.Parameter(torch.ones(2, dtype=torch.float64))]
    sum(param.sum() for param in params).backward()
    nb.sgd_step(params, [param.grad for param in params], lr=0.5)
    assert_close(arrays(params), [X - 0.5, np.full(2, 0.5)])


@shares_a_worker
def test_autograd_notices_a_write_to_what_was_saved(torch):
    x = torch.tensor(X, requires_grad=True)
    for overwrite in lambda y: y.mul_(2), lambda y: nb.axpy(1.0, x, x):
        y = nb.softmax(x)
        overwrite(y)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


@shares_a_worker
def test_the_tape_assigns_to_tensors(torch):
    x, constant, slope = np.float32(X[0, :3]), np.float32(X[1, :3]), nb.grad(with_assignments)
    for given in (torch.tensor(x), constant), (x, torch.tensor(constant)):
        assert_close(arrays(slope(*given)), slope(x, constant))


@shares_a_worker
def test_what_is_not_supported_is_named(torch):
    x = torch.tensor(X, requires_grad=True)
    with pytest.raises(TypeError, match=r"softmax: x has dtype torch\.float8_e5m2"):
        nb.softmax(x.to(torch.float8_e5m2))
    with pytest.raises(TypeError, match="softmax: out cannot"):
        nb.softmax(x, out=torch.empty_like(x))
    with pytest.raises(TypeError, match="no gradient for weight"):
        nb.cross_entropy(X, X * X, x[0].exp()).backward()
