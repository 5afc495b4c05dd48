"""`jit`: record a function's calls of ops, optimise them as a whole, and replay them natively.

In order: `tracing` and `recorder` give a `graph`; `simplify` and `freezing` rewrite it; `lowering` turns it
into `steps` on views of memory; `fusion` merges those; `planning` places them in an arena; and `assembly`
writes the table that `replay` runs.
"""

from .jitted import jit

__all__ = ["jit"]
