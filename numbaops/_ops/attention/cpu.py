"""Attention on the CPU."""

from .cpu_backward import backward, key_parts
from .cpu_forward import forward

__all__ = ["backward", "forward", "key_parts"]
