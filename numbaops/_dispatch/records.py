"""One record per op. It feeds `vjp`, the tape, the bridges, the op table and the generic tests."""

import functools
import inspect
import os
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .._lang.expressions import Expression
from .annotations import TypeName
from .function import Front, Function, Variant
from .packed import packed_parameter

Public = Callable[..., Any]


@dataclass(eq=False)
class Op:
    forward: Function
    saving: Function | None = None
    """``op_forward``, for an op that can keep what its backward would recompute."""
    backward: Function | None = None
    gradients: tuple[str, ...] = ()
    """The parameters that have gradients, in the order that the backward returns them."""
    skips: bool = False
    """Whether the backward leaves out a gradient whose entry in ``out`` is `SKIP`."""
    derivative: Expression | None = None
    """The expression of the backward, for an op that is made from expressions."""

    @property
    def name(self) -> str:
        return self.forward.name

    @property
    def key(self) -> str:
        return self.forward.key


OPS: dict[Public, Op] = {}
"""Every op of the package, by its public function."""

FUNCTIONS: dict[str, Function] = {}
"""Every public function of the package that has a front, by name."""


_USER_FUNCTIONS: dict[str, Function] = {}
"""Those of users' ops, and the other forms of ours, by key."""


def function_named(key: str) -> Function:
    """The function with this `Function.key`."""
    if key not in FUNCTIONS and key not in _USER_FUNCTIONS:
        name = key.partition("@")[0]
        raise LookupError(f"{name} is not known in this process: define it as before, and call it once")
    return FUNCTIONS.get(key) or _USER_FUNCTIONS[key]


def user_op(key: str) -> Op | None:
    return _USER_FUNCTIONS[key].record if key in _USER_FUNCTIONS else None


HANDLES: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
"""The callable objects that users made, by strings, which a framework's compiler can hold as constants."""


def new_handle(owner: Any) -> str:
    """It is random, so that what a framework has cached on disk never applies to another object."""
    HANDLES[handle := os.urandom(12).hex()] = owner
    return handle


def _function(front: Front, name: str, record: Op | None = None, **options: Any) -> Function:
    function = Function(front, name, **options)
    function.record = record
    (FUNCTIONS if function.key == name else _USER_FUNCTIONS)[function.key] = function
    return function


def add_op(front: Front, **options: Any) -> Op:
    """`op`, which gives the record. With a ``key`` other than its name, the op is a user's."""
    function = _function(front, front.__name__, **options)
    function.record = Op(function)
    if function.key == function.name:
        OPS[function.public] = function.record
    return function.record


def op(front: Front | None = None, **options: Any) -> Any:
    """Make a front a public op, for Python, GPU arrays and compiled code. See `kinds`.

    With ``saves=True``, the front returns ``(result, saved)``; the op drops the second and `forward_of`
    keeps it. With ``elementwise=True``, the kernels allow ``out`` to be exactly one of the inputs, and
    ``formula=`` lets `jit` fuse the op: see `Function.formula`.

    With ``halves=True``, which ``elementwise=True`` implies, float16 and bfloat16 reach the kernels. With
    ``halves="gpu"`` they do so only there.

    Small calls on the host may bypass the front. An op that is one formula of its arrays names its
    `same_shape_kernel` as ``kernel=``, and an op of one array may have a `Plan` as ``plan=``.
    """
    return functools.partial(op, **options) if front is None else add_op(front, **options).forward.public


def forward_of(public: Public, front: Front | None = None, **options: Any) -> Public:
    """Make ``op_forward``, giving ``(result, saved)``. Pass a `front` if the op's own saves nothing."""
    record = OPS[public]
    name = f"{record.name}_forward"
    record.saving = _function(front or record.forward.front, name, record, saves=True, keeps=True, **options)
    record.saving.public.__doc__ = (
        f"`{record.name}`, as ``(result, saved)``. Pass ``saved=`` to its backward."
    )
    return record.saving.public


def add_backward(record: Op, front: Front, gradients: Sequence[str], skips: bool, **options: Any) -> Public:
    """`backward_of`, for a record."""
    forward = record.forward
    key = front.__name__ + forward.key.removeprefix(forward.name)
    backward = _function(front, front.__name__, record, key=key, elementwise=forward.elementwise, **options)
    record.backward, record.gradients, record.skips = backward, tuple(gradients), skips
    if len(gradients) > 1:  # an absent input's gradient is None
        types = ("Array" + " | None" * forward.arrays[key].optional for key in gradients)
        returned = TypeName(f"tuple[{', '.join(types)}]")
        backward.annotate(inspect.signature(backward.public).replace(return_annotation=returned))
    forward.public.backward = backward.public
    return backward.public


def backward_of(
    public: Public, *gradients: str, skips: bool = False, **options: Any
) -> Callable[[Front], Public]:
    """Make a front the backward of an op, returning the `gradients` of these parameters."""
    return lambda front: add_backward(OPS[public], front, gradients, skips, **options)


def packed_form(public: Public, **options: Any) -> Callable[[Front], Function]:
    """Make a front what `public` runs for a `PackedWeight`. That of an op comes before its other functions'.

    The front takes the same parameters, with the weight as `Bytes`, and then ``format`` and ``shape``.
    """
    plain = FUNCTIONS[public.__name__]

    def register(front: Front) -> Function:
        plain.packed = _other_form(plain, "packed", front, **options)
        _accept_packed(plain, only=plain.record is None and len(plain.arrays) == 1)
        return plain.packed

    return register


def variant_of(public: Public, label: str, *chosen_by: str, **options: Any) -> Callable[[Front], Function]:
    """Make a front the `Variant` of `public`. It takes the same parameters, but with other kinds or results.

    That of an op comes before its other functions'.
    """
    plain = FUNCTIONS[public.__name__]

    def register(front: Front) -> Function:
        plain.variant = Variant(_other_form(plain, label, front, **options), chosen_by)
        return plain.variant.function

    return register


def _other_form(plain: Function, label: str, front: Front, **options: Any) -> Function:
    """A function with the name of `plain`, and its place in a record of its own."""
    record, key = plain.record, f"{plain.name}@{label}"
    front.__name__ = plain.name
    if record is None:
        return _function(front, plain.name, key=key, **options)
    if plain is record.forward:
        return add_op(front, key=key, **options).forward
    own: Any = user_op(f"{record.name}@{label}")
    if plain is record.saving:
        own.saving = _function(front, plain.name, own, key=key, saves=True, keeps=True)
    else:
        add_backward(own, front, record.gradients, record.skips, **options)
    return _USER_FUNCTIONS[key]


def _accept_packed(function: Function, only: bool) -> None:
    signature, name = inspect.signature(function.public), packed_parameter(function)
    annotation = TypeName("PackedWeight" if only else "ArrayLike | PackedWeight")
    listed = [
        p.replace(annotation=annotation) if p.name == name else p for p in signature.parameters.values()
    ]
    function.annotate(signature.replace(parameters=listed))


def public_function(front: Front, **options: Any) -> Public:
    """Make a public function, but no op, of a front: for instance one gradient of an op alone."""
    return _function(front, front.__name__, **options).public
