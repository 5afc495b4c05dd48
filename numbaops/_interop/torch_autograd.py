"""A call's place in PyTorch's autograd: each gradient that it needs is recorded, or the call is refused."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch.autograd.forward_ad import unpack_dual

from .._autodiff.rules import Arguments, Rule, rule_for
from .._compiler.nested import map_leaves
from .._dispatch.function import Function
from .._dispatch.records import FUNCTIONS
from . import torch_compat
from .staging import options
from .torch_memory import tensors_in

Named = list[tuple[str, Any]]
"""Tensors, each with the name of its parameter. A parameter that takes a sequence may occur many times."""

_ACCUMULATIONS = "axpy", "gemm"
"""The in-place ops that have gradients."""


def named_tensors(arguments: Arguments) -> Named:
    """Every tensor in a call: in arrays, options, ``out`` and ``saved``, at any depth."""
    return [(name, x) for name, value in arguments.items() if value is not None for x in tensors_in(value)]


def is_dual(x: Any) -> bool:
    """Whether the tensor `x` carries a tangent for forward mode."""
    return unpack_dual(x).tangent is not None


def check_reverse_mode(op: str, tensors: Named) -> None:
    """Refuse tensors that carry a tangent or a batch outside ``torch.func``, which kernels would not see."""
    for name, x in tensors:
        if torch_compat.is_batched_gradient(x):
            raise TypeError(
                f"{op}: {name} is a batch of gradients, which is not supported: "
                "leave out is_grads_batched=True or vectorize=True, or use torch.func.jacrev"
            )
        if name != "like" and is_dual(x):
            raise TypeError(
                f"{op}: {name} is a dual tensor, which is not supported: "
                f"use torch.func.jvp or reverse mode, or pass {name}.detach()"
            )


def needing_gradients(function: Function, arguments: Arguments, tensors: Named) -> Named:
    """Those of `tensors` whose gradients the call must record. Raises if it could not record one."""
    required = [(name, x) for name, x in tensors if x.requires_grad] if torch.is_grad_enabled() else []
    if not required:
        return []
    rule, op = rule_for(function), function.name
    for name, _ in required:
        if name in options(function):
            raise TypeError(
                f"{op}: {name} requires grad, but it is an option, which has no gradient: "
                f"pass {name}.detach(), or write the formula with ops that take it as an array"
            )
    if rule.updates:
        return _needed_by_update(rule, arguments, required)
    wanted = [(name, x) for name, x in required if name in rule.data or name == "out"]
    if wanted and rule.writes(arguments):
        raise TypeError(
            f"{op}: out cannot be used when {wanted[0][0]} requires grad: "
            "use the result instead, or call it under torch.no_grad()"
        )
    return wanted


def _needed_by_update(rule: Rule, arguments: Arguments, required: Named) -> Named:
    """`needing_gradients` for an in-place op."""
    op, target = rule.function.name, rule.updates[0]
    if op in _ACCUMULATIONS:
        y = arguments[target]
        if not isinstance(y, torch.Tensor):
            raise TypeError(
                f"{op}: {required[0][0]} requires grad, but {target} is not a tensor, so it cannot carry "
                f"the gradient: make {target} a tensor, or call it under torch.no_grad()"
            )
        if not _is_parameter(y):
            return required
        # Adding to a parameter, as a hand-written optimizer does, makes it a leaf with a new value.
        if all(x is y for _, x in required) and arguments.get("beta", 1) == 1:
            return []
        raise TypeError(
            f"{op}: {target} is a leaf that requires grad, so autograd cannot record a write to it: "
            f"pass {target}.clone(), or call it under torch.no_grad()"
        )
    for name, x in required:
        is_step = name == "param" and _is_parameter(x)
        is_statistic = op == "update_running_stats" and name not in rule.updates  # constants, as in PyTorch
        if not (is_step or is_statistic):
            raise TypeError(
                f"{op}: {name} requires grad, but this in-place update has no gradient: "
                f"call it under torch.no_grad(), or pass {name}.detach()"
            )
    return []


def _is_parameter(x: Any) -> bool:
    """Whether `x` is a leaf that requires a gradient, or a view of one."""
    return bool(x.requires_grad and (x.is_leaf or torch_compat.base_of(x).is_leaf))


def record(function: Function, arguments: Arguments, wanted: Named) -> Any:
    """Make the call, as a step of autograd with the tensors from `needing_gradients` as its inputs."""
    rule = rule_for(function)
    names, inputs = zip(*wanted)
    if rule.updates:
        arguments[rule.updates[0]].copy_(_Accumulation.apply(rule, arguments, names, *inputs))
        return None
    kept: list[Any] = []
    result = _Differentiable.apply(rule, arguments, names, kept, *inputs)
    return (result, kept[0]) if function.keeps else result


_SAVED_TENSOR = object()


def save(ctx: Any, tree: Any) -> None:
    """Keep `tree` for the backward. Autograd notices a write to a tensor, but NumPy arrays need a copy."""

    def held(x: Any) -> Any:
        return _SAVED_TENSOR if isinstance(x, torch.Tensor) else x.copy() if isinstance(x, np.ndarray) else x

    ctx.save_for_backward(*tensors_in(tree))
    ctx.held = map_leaves(held, tree)


def restore(ctx: Any) -> Any:
    tensors = iter(ctx.saved_tensors)
    return map_leaves(lambda x: next(tensors) if x is _SAVED_TENSOR else x, ctx.held)


def _gradients(rule: Rule, grad: Any, arguments: Arguments, saved: Any, wanted: Collection[str]) -> Arguments:
    rule.check(wanted)
    return dict(zip(rule.gradients, rule.backward(grad, arguments, saved, wanted)))


class _Differentiable(torch.autograd.Function):
    """Any public function, differentiated by its `Rule` with respect to the arguments named `wanted`."""

    @staticmethod
    def forward(ctx: Any, rule: Rule, arguments: Arguments, wanted: Any, kept: list[Any], *_: Any) -> Any:
        result, saved = rule.forward(arguments)
        kept.append(saved)
        save(ctx, (arguments, saved))
        ctx.rule, ctx.wanted, ctx.several = rule, wanted, type(result) is tuple
        ctx.set_materialize_grads(False)
        if "grad" in wanted and isinstance(arguments["grad"], tuple | list):  # of an op with several results
            ctx.items = [k for k, g in enumerate(arguments["grad"]) if getattr(g, "requires_grad", False)]
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        gradients: Arguments = {}
        if any(grad is not None for grad in grads):
            arguments, saved = restore(ctx)
            gradients = _gradients(ctx.rule, grads if ctx.several else grads[0], arguments, saved, ctx.wanted)
        found = list(map(gradients.get, ctx.wanted))
        if type(gradients.get("grad")) is tuple:  # its items are the first inputs
            found[: len(ctx.items)] = [gradients["grad"][k] for k in ctx.items]
        return None, None, None, None, *found


class _Accumulation(torch.autograd.Function):
    """The new value of the target of `axpy` or `gemm`, computed in a copy.

    Both are ``alpha * term + beta * target``, with ``x`` or ``a @ b`` as the term, and beta 1 for `axpy`.
    """

    @staticmethod
    def forward(ctx: Any, rule: Rule, arguments: Arguments, wanted: Any, *_: Any) -> Any:
        ctx.target, ctx.wanted = rule.updates[0], wanted
        updated = arguments[ctx.target].clone()
        rule.function.public(**(arguments | {ctx.target: updated}))
        ctx.alpha, ctx.beta = float(arguments["alpha"]), float(arguments.get("beta", 1))
        ctx.x_shape = arguments["x"].shape if "x" in wanted else None
        save(ctx, {name: arguments[name] for name in ("a", "b") if {"a", "b"} & {*wanted}})
        return updated

    @staticmethod
    def backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
        gradients = {ctx.target: grad * ctx.beta if ctx.beta else torch.zeros_like(grad)}
        if "x" in ctx.wanted:
            gradients["x"] = (grad * ctx.alpha).sum_to_size(ctx.x_shape)
        elif factors := [name for name in ctx.wanted if name != ctx.target]:
            product = rule_for(FUNCTIONS["matmul"])
            gradients |= _gradients(product, grad * ctx.alpha, restore(ctx), None, factors)
        return None, None, None, *map(gradients.get, ctx.wanted)
