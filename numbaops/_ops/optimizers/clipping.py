"""Clipping gradients by their joint norm."""

from ..._dispatch.front import (
    Array,
    Group,
    backends,
    check_at_least_zero,
    empty,
    op,
)
from . import from_compiled  # noqa: F401  (registers the compiled forms of `arguments`)
from .arguments import in_callers_dtype, release, tabulate
from .formulas import (
    SQUARES,
)

__all__ = ["clip_grad_norm"]

device = backends(__name__)


@op
def clip_grad_norm(grads: Group, max_norm: float) -> Array:
    """Scale `grads` in place so that their joint norm is at most `max_norm`. Returns the norm before.

    ::

        norm = √(Σ grad²),    grad *= max_norm / norm  if norm > max_norm

    `grads` is an array or nested containers of arrays, as in `sgd_step`. The squares neither overflow nor
    vanish. A norm that is not finite leaves the gradients alone.

    Examples
    --------
    >>> grads = [np.array([3.0]), np.array([4.0])]
    >>> float(clip_grad_norm(grads, 1.0)), grads
    (5.0, [array([0.6]), array([0.8])])
    """
    check_at_least_zero("max_norm", max_norm)
    table = tabulate(("grads",), (grads,), None)
    norm = empty((), table.like)
    device(norm).measure(SQUARES, table, norm, max_norm)
    device(norm).clip(table, norm, max_norm)
    release(table)
    return in_callers_dtype(norm, table)
