"""Running reductions along an axis, on both devices. A new one is a `Scanner`."""

from ..._lang import inline
from ..._runtime.arrays import Shape, backends
from ..reduce import Planes
from .scanner import Scanner

__all__ = ["Scanner", "scan"]

_device = backends(__name__)


@inline
def scan(scanner: Scanner, lines: Shape, inputs: Planes, outputs: Planes) -> None:
    """Scan the middle axis of C-contiguous arrays, all seen as ``lines = (outer, length, inner)``."""
    if inputs[0].size:
        _device(inputs[0]).scan(scanner, lines, inputs, outputs)
