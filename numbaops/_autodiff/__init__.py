"""Differentiation by chaining the ops' hand-derived backward kernels."""

from .._dispatch.convert import register_foreign
from .checkpoints import checkpoint
from .contraction import einsum, einsum_backward
from .jacobians import hessian, hvp, jacobian, jvp
from .mapping import vmap
from .pairs import differentiable
from .recording import call_on_mutables, record_call
from .shapes import broadcast_to, concatenate, flip, pad, reshape, split, stack, stop_gradient, transpose
from .tape import Batched, Traced
from .tracer import Tracer
from .transforms import grad, value_and_grad, vjp

__all__ = [
    "broadcast_to",
    "checkpoint",
    "concatenate",
    "differentiable",
    "einsum",
    "einsum_backward",
    "flip",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "pad",
    "reshape",
    "split",
    "stack",
    "stop_gradient",
    "transpose",
    "value_and_grad",
    "vjp",
    "vmap",
]

register_foreign(lambda cls: cls is Tracer, call_on_mutables)
register_foreign(lambda cls: cls in (Traced, Batched), record_call)
