"""The record of one benchmark, and helpers for writing it."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

PEERS = ("torch", "torch_compile", "jax", "onnxruntime", "openvino", "scipy")
LIBRARIES = ("numbaops", *PEERS, "numpy")
PARTS = {"programs": ("programs", "elementwise"), "attention": ("attention",), "science": ("science", "tape")}
"""The groups that face the compiling peers, by the part of the page that they are published in."""
PROGRAM_GROUPS = sum(PARTS.values(), ())

Maker = Callable[[np.random.Generator], Any]
Spelling = Callable[..., Any]


class Op(NamedTuple):
    """A call of one of our ops: the row's inputs, then `args` and `kwargs`."""

    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class UserOp(NamedTuple):
    """A formula for `numbaops.elementwise`. Only our own process imports numbaops to decorate it."""

    formula: Callable[..., Any]


def op(name: str, /, *args: Any, **kwargs: Any) -> Op:
    """Spell ``numbaops.<name>(*inputs, *args, **kwargs)``."""
    return Op(name, args, kwargs)


@dataclass(frozen=True)
class Row:
    """One line of the table. `inputs` make arrays, or lists of them, which each library gets as its own kind.

    What a library's function does depends on `mode`:

    - ``"F+B"``: it is the forward, and the harness adds the gradients of the inputs at `wrt` (by default
      the floating ones). NumPy and SciPy return ``(result, pullback)`` themselves.
    - ``"forward"``: it is timed as it is, under ``jit`` for JAX.
    - ``"step"``: it is set-up, and returns the function of no arguments to time. The results of that
      function's first call are compared.
    """

    name: str
    group: str
    inputs: Sequence[Maker]
    numbaops: Op | UserOp | Spelling
    _: KW_ONLY
    torch: Spelling | None = None  # torchvision too
    torch_compile: Spelling | None = None
    jax: Spelling | None = None
    onnxruntime: Spelling | None = None
    openvino: Spelling | None = None
    scipy: Spelling | None = None  # counts as a peer
    numpy: Spelling | None = None  # only shown
    mode: Literal["F+B", "forward", "step"] = "F+B"
    wrt: Sequence[int] | None = None
    covers: Sequence[str] = ()  # the ops that this row times, when `numbaops` is a function
    bytes: int | None = None  # the least traffic, read plus written
    flops: int | None = None
    rtol: float | None = 1e-3  # on each result's norm; None compares only shapes, for random results

    @property
    def ops(self) -> tuple[str, ...]:
        """The names of the public ops that this row times."""
        return (*self.covers, self.numbaops.name) if isinstance(self.numbaops, Op) else tuple(self.covers)


def extra(name: str, *inputs: Maker, torch: Spelling | None = None, **options: Any) -> Row:
    """Return a row of the group "extra" for one op. Keywords that `Row` lacks go to the op."""
    fields = {key: options.pop(key) for key in ("jax", "scipy", "wrt", "rtol") if key in options}
    mode = "forward" if options.pop("forward", False) else "F+B"
    return Row(name, "extra", inputs, op(name, **options), torch=torch, mode=mode, **fields)


def normal(*shape: int, scale: float = 1.0) -> Maker:
    """Make float32 normal values."""
    return lambda rng: rng.standard_normal(shape, np.float32) * np.float32(scale)


def uniform(*shape: int, low: float = 0.0, high: float = 1.0) -> Maker:
    """Make float32 values in ``[low, high)``."""
    return lambda rng: rng.uniform(low, high, shape).astype(np.float32)


def integers(*shape: int, high: int) -> Maker:
    """Make int64 values in ``[0, high)``."""
    return lambda rng: rng.integers(0, high, shape)


def several(*makers: Maker) -> Maker:
    """Make a list of arrays, such as a model's parameters."""
    return lambda rng: [make(rng) for make in makers]


def label(*shape: int) -> str:
    """Write a shape for a row's name. Long vectors read as powers of two."""
    if len(shape) == 1 and shape[0] > 1024 and shape[0].bit_count() == 1:
        return f"2^{shape[0].bit_length() - 1}"
    return f"({','.join(map(str, shape))})"


def all_rows() -> dict[str, Row]:
    """Return the ``ROWS`` of every ``bench_*`` module, by name."""
    rows: dict[str, Row] = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name.startswith("bench_"):
            for row in importlib.import_module(f"{__package__}.{module.name}").ROWS:
                if rows.setdefault(row.name, row) is not row:
                    raise ValueError(f"two benchmark rows are named {row.name!r}")
    return rows
