"""One record per op. It feeds `vjp`, the tape, the bridges, the op table and the generic tests."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .annotations import TypeName
from .function import Front, Function

Public = Callable[..., Any]


@dataclass
class Op:
    forward: Function
    saving: Function | None = None
    """``op_forward``, for an op that can keep what its backward would recompute."""
    backward: Function | None = None
    gradients: tuple[str, ...] = ()
    """The parameters that have gradients, in the order that the backward returns them."""
    skips: bool = False
    """Whether the backward leaves out a gradient whose entry in ``out`` is `SKIP`."""

    @property
    def name(self) -> str:
        return self.forward.name


OPS: dict[Public, Op] = {}
"""Every op, by its public function."""

FUNCTIONS: dict[str, Function] = {}
"""Every public function that has a front, by name."""


def _function(front: Front, name: str, **options: Any) -> Function:
    FUNCTIONS[name] = Function(front, name, **options)
    return FUNCTIONS[name]


def op(front: Front | None = None, **options: Any) -> Any:
    """Make a front a public op, for Python, GPU arrays and compiled code. See `kinds`.

    With ``saves=True``, the front returns ``(result, saved)``; the op drops the second and `forward_of`
    keeps it. With ``elementwise=True``, the kernels allow ``out`` to be exactly one of the inputs.

    Small calls on the host may bypass the front. An op that is one formula of its arrays names its
    `same_shape_kernel` as ``kernel=``, and an op of one array may have a `Plan` as ``plan=``.
    """
    if front is None:
        return functools.partial(op, **options)
    function = _function(front, front.__name__, **options)
    OPS[function.public] = Op(function)
    return function.public


def forward_of(public: Public, front: Front | None = None) -> Public:
    """Make ``op_forward``, giving ``(result, saved)``. Pass a `front` if the op's own saves nothing."""
    record = OPS[public]
    record.saving = _function(front or record.forward.front, f"{record.name}_forward", saves=True, keeps=True)
    record.saving.public.__doc__ = (
        f"`{record.name}`, as ``(result, saved)``. Pass ``saved=`` to its backward."
    )
    return record.saving.public


def backward_of(public: Public, *gradients: str, skips: bool = False) -> Callable[[Front], Public]:
    """Make a front the backward of an op, returning the `gradients` of these parameters."""

    def register(front: Front) -> Public:
        record = OPS[public]
        record.backward = _function(front, front.__name__, elementwise=record.forward.elementwise)
        record.gradients, record.skips = gradients, skips
        if len(gradients) > 1:  # an absent input's gradient is None
            types = ("Array" + " | None" * record.forward.arrays[key].optional for key in gradients)
            returned = TypeName(f"tuple[{', '.join(types)}]")
            record.backward.annotate(
                inspect.signature(record.backward.public).replace(return_annotation=returned)
            )
        return record.backward.public

    return register


def public_function(front: Front) -> Public:
    """Make a public function, but no op, of a front: for instance one gradient of an op alone."""
    return _function(front, front.__name__).public
