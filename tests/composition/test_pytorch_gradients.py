"""Every way in which a tensor that needs a gradient can reach an op gives the right gradient or an error."""

import collections
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import numbaops as nb
from numbaops._autodiff.rules import rule_for
from numbaops._interop.staging import options
from numbaops.testing import assert_close

from ..cases import all_cases, cast, differentiable, normal
from ..devices import leaves
from . import as_function, case_named, expected_gradients
from .test_pytorch import SAMPLE, arrays, shares_a_worker, tensors
from .test_shapes import CALLS

X = np.float32(normal(3, 4))


def assert_gradients_are_the_backwards(torch, case, route):
    """`route(f, inputs)` must call ``f(*inputs)`` in some roundabout way."""
    arguments = cast(case.example, np.float32)
    f, inputs = as_function(case, arguments)
    grad, expected = expected_gradients(case, arguments)
    inputs = tensors(torch, inputs, requires_grad=True)
    result = route(f, inputs)
    assert_close(arrays(result), case.op(**arguments))
    results, grads = zip(*((y, g) for y, g in zip(leaves(result), leaves(grad)) if g is not None))
    assert_close(arrays(list(torch.autograd.grad(results, inputs, tensors(torch, grads)))), expected)


def unstacked(x, containers):
    """`x` as nested sequences of its parts, with one level for each of `containers`."""
    if not containers or not x.ndim:
        return x
    return containers[0]([unstacked(part, containers[1:]) for part in x])


def named_tuple(items):
    return collections.namedtuple("Parts", [f"part{i}" for i in range(len(items))])(*items)


def exported(torch, f, inputs, strict=False):
    class Model(torch.nn.Module):
        def forward(self, *inputs):
            return f(*inputs)

    return torch.export.export(Model(), tuple(inputs), strict=strict)


@differentiable
def test_a_tuple_of_tensors_has_the_gradient_of_their_stack(case, torch):
    assert_gradients_are_the_backwards(torch, case, lambda f, xs: f(*(unstacked(x, [tuple]) for x in xs)))


@shares_a_worker
@given(data=st.data())
def test_any_route_to_an_op_keeps_its_gradients(data, torch):
    nestings = st.lists(st.sampled_from([tuple, list, named_tuple]), max_size=3)
    way = data.draw(st.sampled_from(["eager", "functionalize", "export", "export without gradients"]))

    def route(f, inputs):
        chosen = [data.draw(nestings) for _ in inputs]

        def nested(*inputs):
            return f(*map(unstacked, inputs, chosen))

        if way.startswith("export"):
            examples = inputs if way == "export" else [x.detach() for x in inputs]
            return exported(torch, nested, examples).module()(*inputs)
        return (torch.func.functionalize(nested) if way == "functionalize" else nested)(*inputs)

    assert_gradients_are_the_backwards(torch, case_named(data.draw(st.sampled_from(SAMPLE))), route)


def calls(torch):
    """Each public function with arguments that hold tensors. They are to be refused, and so never run."""
    for case in all_cases():
        for function in filter(None, (case.record.forward, case.record.saving, case.record.backward)):
            defaults = {name: p.default for name, p in function.parameters.items()}
            upstream = {"grad": X} if function is case.record.backward else {}
            yield function, tensors(torch, defaults | upstream | cast(case.example, np.float32))


def holding_data(torch, function, arguments):
    data = rule_for(function).data | {name for name, kind in function.arrays.items() if kind.holds == "group"}
    return [
        name
        for name in sorted(data)
        if any(torch.is_tensor(x) and x.is_floating_point() for x in leaves(arguments[name]))
    ]


@shares_a_worker
def test_no_option_takes_a_tensor_that_requires_a_gradient(torch):
    slope, refused = torch.nn.Parameter(torch.tensor(0.25)), set()
    for function, arguments in calls(torch):
        with_gradients = function.variant.function.arrays.keys() if function.variant else ()  # clip's bounds
        for name in options(function).difference(with_gradients) if function.arrays else ():
            anchor = {next(iter(function.arrays)): torch.tensor(X)}
            for value in slope, (1.0, slope):
                with pytest.raises(TypeError, match=f"{function.name}: {name} requires grad.*option.*detach"):
                    function.public(**arguments | anchor | {name: value})
            refused.add(name)
    assert {"negative_slope", "alpha", "eps", "lr", "label_smoothing"} <= refused
    with pytest.raises(TypeError, match=r"(?s)leaky_relu: negative_slope .*An option has no gradient"):
        nb.leaky_relu(X, slope)


@shares_a_worker
def test_out_is_refused_if_it_or_an_input_requires_a_gradient(torch):
    for function, arguments in calls(torch):
        for name in holding_data(torch, function, arguments) if function.has_out else ():
            out, required = torch.ones(3), {name: arguments[name].clone().requires_grad_()}
            with pytest.raises(TypeError, match=f"{function.name}: out cannot be used when {name} requires"):
                function.public(**arguments | required | {"out": out})
            for target in out.requires_grad_(), out * 2, (None, out * 2):
                with pytest.raises(TypeError, match=f"{function.name}: out cannot be used when out requires"):
                    function.public(**arguments | {"out": target})


@shares_a_worker
def test_an_update_without_a_gradient_refuses_what_autograd_computed(torch):
    refused = set()
    for function, arguments in calls(torch):
        if rule_for(function).updates and function.name not in ("axpy", "gemm"):
            for name in holding_data(torch, function, arguments):
                if (function.name, name) != ("update_running_stats", "x"):
                    computed = [x.clone().requires_grad_() * 1 for x in leaves(arguments[name])]
                    value = computed if isinstance(arguments[name], list | tuple) else computed[0]
                    with pytest.raises(TypeError, match=f"{function.name}: {name} requires grad.*no_grad"):
                        function.public(**arguments | {name: value})
                    refused.add(function.name)
    assert {"sgd_step", "adam_step", "clip_grad_norm", "update_running_stats"} <= refused


@shares_a_worker
@pytest.mark.parametrize("enabled", [True, False])
def test_a_dual_is_refused_in_any_argument(enabled, torch):
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), torch.set_grad_enabled(enabled):
        dual = forward_ad.make_dual(torch.ones(()), torch.ones(()))
        for function, arguments in calls(torch):
            for name in function.kinds.keys() - {"like"} if holding_data(torch, function, arguments) else ():
                for value in dual, (dual, dual):
                    with pytest.raises(TypeError, match=f"{function.name}: {name} is a dual.*reverse mode"):
                        function.public(**arguments | {name: value})
        with pytest.raises(TypeError, match="sum: x is a dual"):
            nb.sum([[dual, 1.0]])


@shares_a_worker
@pytest.mark.parametrize("name", SAMPLE)
def test_the_transforms_of_torch_func_agree_with_ours(name, torch):
    case = case_named(name)
    f, (x, *others) = as_function(case, cast(case.example, np.float32))

    def first(x):
        return leaves(f(x, *others))[0]

    def total(x):
        return (first(x) ** 2).sum()

    batch = np.stack([x, x * 0.5])
    for found, expected in [
        (torch.func.grad(total)(torch.tensor(x)), nb.grad(total)(x)),
        (torch.func.jacrev(first)(torch.tensor(x)), nb.jacobian(first)(x)),
        (torch.func.vmap(torch.func.grad(total))(torch.tensor(batch)), nb.vmap(nb.grad(total))(batch)),
        (torch.func.jvp(first, (torch.tensor(x),), (torch.tensor(x),))[1], nb.jvp(first, [x], [x])[1]),
    ]:
        np.testing.assert_allclose(found, expected, 1e-4, 1e-5)


@shares_a_worker
def test_torch_func_nests_and_takes_pairs(torch):
    cube = nb.differentiable(lambda x: x**3, lambda grad, x: 3 * x * x * grad)

    def f(x):
        return nb.logsumexp(cube(nb.softmax(x)) * x)

    x = torch.tensor(X, requires_grad=True)
    for second in torch.func.hessian(f), torch.func.jacrev(torch.func.grad(f)):
        np.testing.assert_allclose(second(x[0].detach()), nb.hessian(f)(X[0]), 1e-4, 1e-6)
    (slopes,) = torch.autograd.grad(torch.func.vmap(f)(x).sum(), x)
    np.testing.assert_allclose(slopes, nb.vmap(nb.grad(f))(X), 1e-4, 1e-6)


@shares_a_worker
def test_torch_func_refuses_what_has_no_gradient(torch):
    x = torch.tensor(X)
    for f, message in [
        (lambda x: nb.leaky_relu(x, x[0, 0]), "no gradient for negative_slope|negative_slope must be"),
        (lambda x: nb.cross_entropy(X, X * X, x[0].exp()), "no gradient for weight"),
        (lambda x: nb.exp(x, out=x * 1), "exp: under torch.func it cannot write to out"),
        (lambda x: nb.axpy(1.0, x, x * 1), "axpy: under torch.func it cannot write to y"),
    ]:
        with pytest.raises(TypeError, match=message):
            torch.func.grad(lambda x, f=f: f(x).sum())(x)


@shares_a_worker
def test_a_batch_of_upstream_gradients_is_refused(torch):
    with pytest.raises(TypeError, match=r"softmax_backward: grad is a batch.*vectorize"):
        torch.autograd.functional.jacobian(nb.softmax, torch.tensor(X), vectorize=True)


@shares_a_worker
def test_numbers_and_mixed_dtypes_may_stand_beside_tensors(torch):
    a = torch.ones(3, requires_grad=True)
    for items in (a[0], 2 * a[1]), [a[0], 5, 2 * a[1].double()], [np.ones(2), (a[0], 2 * a[1])]:
        assert torch.autograd.grad(nb.sum(items), a, retain_graph=True)[0].tolist() == [1, 2, 0]
    with pytest.raises(ValueError, match="sum: x cannot be read as an array"):
        nb.sum((a, a[0]))
    with pytest.raises(TypeError, match="sum: x must be an array, not None"):
        nb.sum((a[0], None))


@shares_a_worker
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_shape_function_keeps_the_gradients_of_a_sequence(call, torch):
    x, results = torch.tensor(normal(2, 3, 4), requires_grad=True), []
    for form in x, unstacked(x, [tuple, list]):
        parts = leaves(call(nb, form))
        results.append(arrays([*parts, *torch.autograd.grad(sum((y * y).sum() for y in parts), x)]))
    assert_close(*results)


@shares_a_worker
def test_the_value_to_pad_with_must_be_a_constant(torch):
    def padded(value):
        return nb.pad(torch.zeros(1), 1, constant_values=(value, 2.0))

    one, forward_ad = torch.ones(()), torch.autograd.forward_ad
    assert padded(one).tolist() == [1, 0, 2]
    with forward_ad.dual_level():
        for refused in (
            lambda: padded(torch.nn.Parameter(one)),
            lambda: padded(forward_ad.make_dual(one, one)),
            lambda: torch.func.functionalize(lambda x: padded(x + 1))(one),
        ):
            with pytest.raises(TypeError, match="pad: constant_values is traced or needs a gradient"):
                refused()


@shares_a_worker
def test_a_container_that_is_not_searched_is_refused(torch):
    with pytest.raises(RuntimeError, match=r"sum: x cannot be read as an array.*requires grad"):
        nb.sum(torch.nn.ParameterList([torch.ones(2), torch.ones(2)]))


@shares_a_worker
@pytest.mark.parametrize("wanted", [(0,), (1,), (2,), (0, 1, 2)])
def test_axpy_and_gemm_have_the_gradients_of_their_formulas(wanted, torch):
    def in_place(a, b, c):
        total = c * 2
        nb.gemm(a, b, total, 1.5, -0.5)
        nb.axpy(3.0, (b[0], b[1]), total[1:])
        nb.axpy(0.5, b[2], total)
        nb.axpy(2.0, total, total)
        return total

    def formula(a, b, c):
        return 3 * (1.5 * a @ b - c + torch.cat([0 * b[:1], 3 * b[:2]]) + 0.5 * b[2])

    inputs = tensors(torch, [X, np.float32(normal(4, 2)), np.float32(normal(3, 2))])
    required = [inputs[i].requires_grad_() for i in wanted]
    results = [f(*inputs) for f in (in_place, formula)]
    assert_close(*(arrays([y, *torch.autograd.grad((y * y).sum(), required)]) for y in results))


@shares_a_worker
def test_an_accumulation_that_autograd_cannot_record_writes_nothing(torch):
    x, leaf, plain = torch.ones(2, 2, requires_grad=True), torch.zeros(2, 2, requires_grad=True), np.zeros(2)
    for refused in (
        lambda: nb.axpy(2.0, x, leaf),
        lambda: nb.axpy(2.0, x[0], leaf[0]),
        lambda: nb.gemm(x.detach(), x.detach(), leaf, beta=0.5),
    ):
        with pytest.raises(TypeError, match=r"is a leaf that requires grad.*no_grad"):
            refused()
    with pytest.raises(TypeError, match="axpy: x requires grad, but y is not a tensor"):
        nb.axpy(2.0, x[0], plain)
    assert not leaf.any() and not plain.any()


@shares_a_worker
def test_training_updates_need_no_gradient(torch):
    param, rate = torch.nn.Parameter(torch.tensor(X)), torch.nn.Parameter(torch.tensor(0.5))
    nb.axpy(-1.0, torch.ones(4), param)
    nb.sgd_step(param[:], torch.ones(3, 4), lr=1.0)
    with torch.no_grad():
        nb.sgd_step(param, torch.ones(3, 4, requires_grad=True), lr=rate)
        nb.axpy(rate, torch.ones(4, requires_grad=True), param)
        nb.multiply(param, 2.0, out=param)
    assert param.is_leaf
    assert_close(arrays(param), 2 * (X - 2))
    mean, var = torch.zeros(4), torch.ones(4)
    nb.update_running_stats(mean, var, param * 1, momentum=1.0)
    assert_close(mean.numpy(), arrays(param).mean(0))


@shares_a_worker
def test_a_numpy_argument_may_change_before_the_backward(torch):
    x, scale = torch.ones(4, requires_grad=True), X[0].copy()
    y = nb.multiply(x, scale)
    scale += 1
    assert_close(arrays(torch.autograd.grad(y.sum(), x)[0]), X[0])


@shares_a_worker
@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_module_trains(strict, torch):
    class Model(torch.nn.Linear):
        def forward(self, x):
            return nb.softmax(nb.linear(x, self.weight, self.bias)).sin()

    def gradients(model):
        return arrays(list(torch.autograd.grad(model(x)[:, 0].sum(), list(model.parameters()))))

    model, x, file = Model(4, 2), torch.tensor(X), io.BytesIO()
    program = torch.export.export(model, (x,), strict=strict)
    torch.export.save(program, file)
    for form in program, program.run_decompositions(), torch.export.load(io.BytesIO(file.getvalue())):
        assert_close(gradients(form.module()), gradients(model))
    with torch.autograd.forward_ad.dual_level(), pytest.raises(TypeError, match="linear: x is a dual"):
        program.module()(torch.autograd.forward_ad.make_dual(x, x))


@shares_a_worker
@pytest.mark.filterwarnings("ignore:.*might cause the trace to be incorrect", "ignore:.*torch.jit.trace")
@pytest.mark.parametrize("tracer", ["export", "make_fx", "jit", "functionalize"])
def test_a_traced_graph_holds_the_call_or_refuses_it(tracer, torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    trace = {
        "export": lambda f, x: exported(torch, f, [x]).module(),
        "make_fx": lambda f, x: make_fx(f)(x),
        "jit": torch.jit.trace,
        "functionalize": lambda f, x: torch.func.functionalize(f),
    }[tracer]

    def traced(f):
        return trace(f, torch.zeros(3, 4))(x)

    x = torch.tensor(X, requires_grad=True)
    y = traced(lambda x: nb.softmax(x))
    assert_close(arrays(y), nb.softmax(X))
    assert_close(arrays(torch.autograd.grad(y, x, x.detach())[0]), nb.softmax_backward(X, X))
    x = x.detach()
    with pytest.raises(TypeError, match="axpy: it writes to y, so PyTorch cannot trace it"):
        traced(lambda x: nb.axpy(1.0, x, x * 2))
    with pytest.raises(TypeError, match="nms: the size of its result depends on the values"):
        traced(lambda x: nb.nms(x, x[:, 0], 0.5))
    with pytest.raises(TypeError, match="leaky_relu: negative_slope is traced, but it is an option"):
        traced(lambda x: nb.leaky_relu(x, x[0, 0]))


@shares_a_worker
def test_compiled_code_keeps_the_same_rules(torch):
    def f(a, slope):
        total = nb.sum([a[0], 2 * a[1]]) * 1
        nb.axpy(3.0, a[2], total)
        return nb.leaky_relu(-total, slope)

    compiled, a = torch.compile(f, backend="aot_eager"), torch.ones(3, requires_grad=True)
    for slope in 0.5, 2.0:
        gradient = torch.autograd.grad(compiled(a, torch.tensor(slope)), a)[0]
        assert gradient.tolist() == [-slope, -2 * slope, -3 * slope]
    with pytest.raises(TypeError, match="leaky_relu: negative_slope requires grad"):
        compiled(a, torch.tensor(0.5, requires_grad=True))
