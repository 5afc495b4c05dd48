"""A call under the transforms of ``torch.func``, as an autograd function with a rule for each of them."""

from collections.abc import Sequence
from typing import Any

import torch

from .._autodiff.batches import spread
from .._autodiff.flat_calls import FlatCall, Values, apply, merged
from .._autodiff.pullbacks import pushforward
from .._autodiff.rules import Arguments, rule_for
from .._autodiff.tape import Batch, Batched
from .._compiler.nested import leaves, map_leaves
from .._dispatch.function import Function
from . import torch_compat
from .staging import options

_TENSOR = object()


def is_transformed(tensors: Sequence[Any]) -> bool:
    """Whether ``torch.func`` differentiates or maps a call with these tensors."""
    active = set(torch_compat.transforms()) - {"functionalize"}
    return bool(active - {"vmap"}) or (
        bool(active)
        and any(torch_compat.is_wrapped(x) or (x.requires_grad and torch.is_grad_enabled()) for x in tensors)
    )


class _OpCall(FlatCall):
    """A public function as one of the tensors in its arguments."""

    def __init__(self, function: Function, arguments: Arguments) -> None:
        super().__init__(function.name, self._run)
        self.rule = rule_for(function)
        self.form = map_leaves(lambda x: _TENSOR if isinstance(x, torch.Tensor) else x, arguments)
        self.places = [
            (name, k) for name in arguments for k, x in enumerate(leaves(self.form[name])) if x is _TENSOR
        ]
        self.result_form: Any = None

    def _arguments(self, values: Values) -> Arguments:
        remaining = iter(values)
        return map_leaves(lambda x: next(remaining) if x is _TENSOR else x, self.form)

    def _run(self, values: Values) -> tuple[Any, ...]:
        results = self.rule.function.public(**self._arguments(values))
        self.result_form = map_leaves(lambda y: None if y is None else _TENSOR, results)
        return tuple([y for y in leaves(results) if y is not None])

    def results(self, outputs: Values) -> Any:
        remaining = iter(outputs)
        return map_leaves(lambda y: y and next(remaining), self.result_form)

    def gradients(self, grads: Values, values: Values, outputs: Values, wanted: Sequence[int]) -> Values:
        names = {self.places[k][0] for k in wanted} & (self.rule.data | options(self.rule.function))
        self.rule.check(names)
        given = self.rule.backward(self.results(grads), self._arguments(values), None, names) if names else ()
        found = dict(zip(self.rule.gradients, given))
        return [
            leaves(found[name])[k] if found.get(name) is not None else None
            for name, k in map(self.places.__getitem__, wanted)
        ]


def call_op(function: Function, arguments: Arguments) -> Any:
    if written := rule_for(function).writes(arguments):
        raise TypeError(
            f"{function.name}: under torch.func it cannot write to {written[0]}: use its result, or operators"
        )
    if function.keeps:  # the backward recomputes what was not saved
        return call_op(function.record.forward, arguments), None
    call = _OpCall(function, arguments)
    return call.results(call_transformed(call, [x for x in leaves(arguments) if isinstance(x, torch.Tensor)]))


def call_transformed(call: FlatCall, values: Values) -> tuple[Any, ...]:
    return _Transformed.apply(call, *values)


def _outputs(call: FlatCall, values: Values) -> tuple[Any, ...]:
    return call.run(values) if type(call) is _OpCall else apply(call, values)


class _Transformed(torch.autograd.Function):
    """PyTorch takes off one transform's wrappers at a time, and calls the rule for it."""

    @staticmethod
    def forward(call: FlatCall, *values: Any) -> tuple[Any, ...]:
        return _outputs(call, values)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, outputs: Any) -> None:
        ctx.call, *values = inputs
        ctx.positions = [k for k, x in enumerate(values) if isinstance(x, torch.Tensor)]
        ctx.others = [None if isinstance(x, torch.Tensor) else x for x in values]
        for save in ctx.save_for_backward, ctx.save_for_forward:
            save(*[values[k] for k in ctx.positions], *outputs)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        wanted = [k for k, is_needed in enumerate(ctx.needs_input_grad[1:]) if is_needed]
        if all(grad is None for grad in grads):
            return (None,) * len(ctx.needs_input_grad)
        return None, *merged([None] * len(ctx.others), wanted, ctx.call.gradients(grads, *_kept(ctx), wanted))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        wanted, (values, outputs) = [k for k, x in enumerate(tangents) if x is not None], _kept(ctx)
        push = pushforward(
            list(outputs), lambda grads: list(ctx.call.gradients(grads, values, outputs, wanted))
        )
        return tuple(push([tangents[k] for k in wanted]))

    @staticmethod
    def vmap(info: Any, axes: Any, call: FlatCall, *values: Any) -> tuple[Any, int]:
        batch = Batch(info.batch_size)
        outputs = _outputs(
            call,
            [x if axis is None else Batched(x.movedim(axis, 0), batch) for x, axis in zip(values, axes[1:])],
        )
        return tuple([spread(batch, y) for y in outputs]), 0


def _kept(ctx: Any) -> tuple[Values, Values]:
    """The values and the outputs."""
    saved, count = ctx.saved_tensors, len(ctx.positions)
    return merged(ctx.others, ctx.positions, saved[:count]), saved[count:]
