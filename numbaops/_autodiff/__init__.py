"""Differentiation by chaining the ops' hand-derived backward kernels."""

from .._dispatch.convert import register_foreign
from .pairs import differentiable
from .recording import call_on_mutables, record_call
from .shapes import broadcast_to, concatenate, flip, pad, reshape, split, stack, stop_gradient, transpose
from .tape import Traced
from .tracer import Tracer
from .transforms import grad, value_and_grad, vjp

__all__ = [
    "broadcast_to",
    "concatenate",
    "differentiable",
    "flip",
    "grad",
    "pad",
    "reshape",
    "split",
    "stack",
    "stop_gradient",
    "transpose",
    "value_and_grad",
    "vjp",
]

register_foreign(lambda cls: cls is Tracer, call_on_mutables)
register_foreign(lambda cls: cls is Traced, record_call)
