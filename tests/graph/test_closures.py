"""What a jitted function reads besides its arguments is read at every call."""

import dataclasses
import functools
import sys
import types

import numpy as np
import pytest

import numbaops as nb

from ..cases import normal
from .checks import assert_same, counted

X = normal(3)
WEIGHT, SCALE, CALLS = np.ones(3), 2.0, 0


def _doubled_weight():
    return WEIGHT * 2


class Layer:
    def __init__(self):
        self.w = np.ones(3)

    def __call__(self, x):
        return x * (self.w * 2)


class Derived(Layer):
    def __call__(self, x):
        assert isinstance(self, Derived)
        return super().__call__(x)

    @property
    def twice(self):
        return self.w * 2

    @functools.partial(nb.jit, static_argnums=0)
    def jitted(self, x):
        return x * self.twice


class Slotted:
    __slots__ = ("w",)

    def __init__(self):
        self.w = np.ones(3)


@dataclasses.dataclass
class Record:
    w: np.ndarray = dataclasses.field(default_factory=lambda: np.ones(3))

    def __call__(self, x):
        return x * (self.w * 2)


def _namespace():
    return types.SimpleNamespace(w=np.ones(3))


@pytest.mark.parametrize(
    ("make", "jitted_for"),
    [
        (Layer, nb.jit),
        (Record, nb.jit),
        (Derived, nb.jit),
        (Layer, lambda layer: nb.jit(layer.__call__)),
        (Layer, lambda layer: nb.jit(lambda x: layer(x))),
        (Layer, lambda layer: nb.jit(lambda x, layers=(layer,): layers[0](x))),
        (Layer, lambda layer: nb.jit(functools.partial(Layer.__call__, layer))),
        (Layer, lambda layer: functools.partial(nb.jit(lambda f, x: f(x)), layer)),
        (Layer, lambda layer: nb.jit(lambda x: nb.vjp(layer, x)[0])),
        (Derived, lambda layer: layer.jitted),
        (Derived, lambda layer: nb.jit(lambda x: layer.jitted(x))),
        (Slotted, lambda layer: nb.jit(lambda x: x * (layer.w * 2))),
        (_namespace, lambda layer: nb.jit(lambda x: x * (vars(layer)["w"] * 2))),
    ],
)
def test_an_attribute_may_be_written_to_or_replaced(make, jitted_for):
    layer = make()
    f = jitted_for(layer)
    assert_same(f(X), 2 * X)
    layer.w += 1
    assert_same(f(X), 4 * X)
    layer.w = np.full(3, 3.0)
    assert_same(f(X), 6 * X)
    layer.w = np.ones((2, 3))
    assert_same(f(X), np.stack([2 * X] * 2))


@pytest.mark.parametrize("through_module", [False, True])
def test_a_global_of_a_helper_is_read_without_a_new_trace(through_module, monkeypatch):
    module = sys.modules[__name__]
    f, traces = counted(
        (lambda x: x * (module.WEIGHT * 2)) if through_module else lambda x: x * _doubled_weight()
    )
    assert_same(f(X), 2 * X)
    monkeypatch.setattr(module, "WEIGHT", np.full(3, 5.0))
    assert_same(f(X), 10 * X)
    assert len(traces) == 1


def test_new_arrays_in_a_container_need_no_new_trace():
    params = {"a": np.ones(3), "b": np.zeros(3)}
    f, traces = counted(lambda x: x * params["a"] + params["b"])
    assert_same(f(X), X)
    params = {"a": np.zeros(3), "b": np.ones(3)}
    assert_same(f(X), np.ones(3))
    assert len(traces) == 1
    params = {"b": np.zeros(3), "a": np.ones(3)}
    assert_same(f(X), X)


def test_two_names_of_one_array_may_part():
    a = b = np.ones(3)

    def f(x):
        a[...] += x
        return b * 1

    jitted = nb.jit(f)
    assert_same(jitted(X), 1 + X)
    b = np.zeros(3)
    assert_same(jitted(X), np.zeros(3))
    assert_same(a, 1 + 2 * X)


def test_a_changed_number_or_function_is_noticed(monkeypatch):
    activation, options = np.tanh, {"shift": np.float64(0)}
    f, traces = counted(lambda x: activation(x) * SCALE + options["shift"])
    assert_same(f(X), 2 * np.tanh(X))
    monkeypatch.setitem(globals(), "SCALE", float("2"))
    f(X)
    assert len(traces) == 1
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert_same(f(X), 3 * np.tanh(X))
    activation = np.negative
    assert_same(f(X), -3 * X)
    options["shift"] = np.float64(1)
    assert_same(f(X), 1 - 3 * X)


def test_side_effects_happen_once_for_each_trace():
    layer, count, before = Layer(), 0, CALLS
    layer.calls = 0

    @nb.jit
    def f(x):
        global CALLS
        nonlocal count
        CALLS, count, layer.calls = CALLS + 1, count + 1, layer.calls + 1
        return layer(x) * WEIGHT

    for x in X, X[:1], X, X[:1]:
        f(x)
    assert (CALLS - before, count, layer.calls) == (2, 2, 2)


def test_state_is_updated_in_place():
    layer = Layer()

    @nb.jit
    def step(x):
        layer.w -= x
        return layer

    assert step(X) is layer and step(X) is layer
    assert_same(layer.w, 1 - 2 * X)


def test_an_assignment_that_would_happen_only_once_is_refused():
    layer, w, params = Layer(), np.ones(3), {"w": np.ones(3)}

    def attribute(x):
        layer.w = layer.w - x

    def cell(x):
        nonlocal w
        w = w - x

    def item(x):
        params["w"] = params["w"] - x

    for f, name in (attribute, "layer.w"), (cell, "w"), (item, "params"):
        with pytest.raises(TypeError, match=f"assigns to {name},"):
            nb.jit(f)(X)
    assert_same([layer.w, w, params["w"]], [np.ones(3)] * 3)


def test_an_attribute_with_the_name_of_a_global_is_not_that_global():
    @nb.jit
    def step(holder):
        holder.WEIGHT[...] *= 1

    step(dataclasses.make_dataclass("Holder", ["WEIGHT"])(WEIGHT))
    assert not step._warned


def test_a_mask_or_a_shape_that_is_closed_over_may_change():
    mask = np.array([True, False, True])
    f = nb.jit(lambda x: x[mask])
    assert_same(f(X), X[[0, 2]])
    mask[:] = False, True, False
    assert_same(f(X), X[[1]])


def test_a_function_may_call_itself():
    w = np.ones(3)

    def power(x, n):
        return power(x, n - 1) * (w * 2) if n else x

    f = nb.jit(power, static_argnums=1)
    f(X, 2)
    w += 1
    assert_same(f(X, 2), 16 * X)


def test_a_function_jitted_during_a_trace_sees_its_closure_change():
    def f(x):
        inner = nb.jit(lambda x: x * c)
        c = np.full(3, 2.0)
        x = inner(x)
        c = np.full(3, 3.0)
        return inner(x)

    assert_same(nb.jit(f)(X), 6 * X)


def test_a_gradient_reaches_an_array_that_is_closed_over():
    layer = Layer()
    f = nb.jit(layer)
    f(X)

    def loss(w):
        layer.w = w
        return f(X).sum()

    assert_same(nb.grad(loss)(np.ones(3)), 2 * X)


def test_frozen_arrays_keep_their_values():
    layer, w = Layer(), np.ones(3)
    f = nb.jit(lambda x: layer(x) * w, freeze=True)
    f(X)
    layer.w += 1
    w += 1
    assert_same(f(X), 2 * X)


@pytest.mark.parametrize("kind", ["object", "slots", "namespace", "class", "module", "function"])
def test_a_setting_may_change_and_one_that_is_not_read_is_ignored(kind):
    settings = {
        "object": type("Settings", (), {})(),
        "slots": type("Settings", (), {"__slots__": ("scales", "epoch")})(),
        "namespace": types.SimpleNamespace(),
        "class": type("Settings", (), {}),
        "module": types.ModuleType("settings"),
        "function": lambda: None,
    }[kind]
    settings.scales, settings.epoch = [2.0], 0
    f, traces = counted(lambda x: x * settings.scales[0])
    assert_same(f(X), 2 * X)
    settings.epoch = 1
    f(X)
    assert len(traces) == 1
    settings.scales[0] = 3.0
    assert_same(f(X), 3 * X)


def test_a_layer_without_arrays_may_leave_training():
    class Doubling:
        training = True

        def __call__(self, x):
            return 2 * x if self.training else x

    model = Layer()
    model.last = Doubling()
    f = nb.jit(lambda x: model.last(model(x)))
    assert_same(f(X), 4 * X)
    model.last.training = False
    assert_same(f(X), 2 * X)


@pytest.mark.parametrize("route", ["class", "static", "classmethod", "super", "made", "record", "attribute"])
def test_an_array_behind_a_class_may_change(route):
    w = np.ones(3)

    class Base:
        shared = w

        def twice(self):
            return w * 2

        @staticmethod
        def static():
            return w * 2

        @classmethod
        def bound(cls):
            return cls.shared * 2

    class Model(Base):
        def twice(self):
            return super().twice()

    @dataclasses.dataclass
    class Fields(Base):
        def __post_init__(self):
            self.extra = w

    model, record = Model(), Fields()
    f = nb.jit(
        {
            "class": lambda x: x * (Base.shared * 2),
            "static": lambda x: x * model.static(),
            "classmethod": lambda x: x * model.bound(),
            "super": lambda x: x * model.twice(),
            "made": lambda x: x * Model().twice(),
            "record": lambda x: x * record.twice(),
            "attribute": lambda x: x * (record.extra * 2),
        }[route]
    )
    assert_same(f(X), 2 * X)
    w += 1
    assert_same(f(X), 4 * X)
