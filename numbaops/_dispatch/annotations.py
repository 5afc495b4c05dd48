"""A public function's annotations: what callers pass and get, where its front's say what arrives."""

import inspect
import typing
from dataclasses import dataclass
from typing import Annotated, Any

from .kinds import OUT, ArrayKind, kind_of

_RESULTS = {"floats": "Array", "indices": "IntArray", "mask": "BoolArray"}


@dataclass(frozen=True, repr=False)
class TypeName:
    """An annotation that prints as it would be written. The stubs define the names that it uses."""

    text: str

    def __repr__(self) -> str:
        return self.text


def public_signature(
    front: inspect.Signature, kinds: dict[str, Any], results: str, keeps: bool
) -> inspect.Signature:
    """The signature `front` with public types. With `keeps`, callers get ``saved`` beside the `results`."""
    several = results.startswith("tuple")
    parameters = [
        parameter.replace(annotation=TypeName(_parameter_type(kinds[key], several)))
        for key, parameter in front.parameters.items()
    ]
    return inspect.Signature(
        parameters, return_annotation=TypeName(f"tuple[{results}, Saved]" if keeps else results)
    )


def _parameter_type(kind: Any, several_results: bool) -> str:
    if kind is OUT:
        return "Sequence[Array | None] | None" if several_results else "Array | None"
    if not isinstance(kind, ArrayKind):
        text = kind.accepts
    elif kind.several:
        text = "Sequence[ArrayLike | None]"
    elif kind.holds == "group":
        text = "NestedArrays"
    else:
        text = "Array" if kind.in_place else "ArrayLike"
    return text + " | None" * kind.optional


def result_type(annotation: Any) -> str:
    """The public type of a front's result. An array holds floats unless it is `Indices` or a `Mask`."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is None or annotation is ...:
        return "..." if annotation else "None"
    if origin is tuple:
        return f"tuple[{', '.join(map(result_type, parts))}]"
    if type(None) in parts:
        return f"{result_type(parts[0])} | None"
    kind = kind_of(annotation) if origin is Annotated else None
    return _RESULTS[kind.holds] if isinstance(kind, ArrayKind) else "Array"
