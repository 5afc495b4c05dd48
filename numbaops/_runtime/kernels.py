"""Range kernels: functions of ``(lo, hi, *args)`` that the thread pool runs over a range of items."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import lower_getattr

from .._compiler import signatures
from .._compiler.extend import Resolved, compiles
from .._compiler.native import Compiled, propagate
from .._compiler.numba_compat import cgutils, templates
from .._compiler.python_entry import WORD, Entry
from .._compiler.static import type_of
from .threads import SHARE_WORK, distribute

_GIL_WORK = SHARE_WORK // 8  # less work than this takes less time than handing the GIL over


class Kernel(Compiled):
    """A `Compiled` function whose first two parameters are a range of items.

    ``kernel.over(items, cost, *args)`` runs it over ``range(items)``, from Python or compiled
    code. `cost` is the work of one item, where streaming one element through a cheap operation
    counts 1. Compiled code may also call ``kernel(lo, hi, *args)`` on its own thread.

    The pool cuts the range anywhere, so an item's result must not depend on `lo` and `hi`.
    """

    leading = 2

    def __init__(self, function: Callable[..., None]) -> None:
        super().__init__(function)
        self.over = self.entry

        def over(*args: Any) -> None:
            """Stands for `Kernel.over` in compiled code."""

        self.compiled_over = over
        compiles(over)(self._resolve_over)

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"from Python, run {self.function.__name__} with .over(items, cost, *args)")

    def _use(self, entry: Callable[..., Any]) -> None:
        self.entry = self.over = entry

    def _resolve_over(self, *given: Any) -> Resolved:
        signature = self.signature(given)

        def emit(context: Any, builder: Any, values: list[Any]) -> None:
            values = [signatures.convert(context, builder, *item) for item in zip(values, given, signature)]
            task = self.emit_task(context, builder, signature)
            propagate(context, builder, self._emit_over(context, builder, signature, values, task))

        return types.none, emit

    def _emit_entry(self, entry: Entry, signature: Any, values: Any, task: Any) -> tuple[Any, Any]:
        builder = entry.builder
        release = builder.icmp_unsigned(">=", builder.mul(*values[:2]), WORD(_GIL_WORK))
        return entry.without_gil(
            release, lambda: self._emit_over(entry.context, builder, signature, values, task)
        ), None

    def _emit_over(self, context: Any, builder: Any, signature: Any, values: Any, task: Any) -> Any:
        items, work = values[0], builder.mul(*values[:2])
        packed = builder.ptrtoint(self.pack(context, builder, signature, values), WORD)
        error = cgutils.alloca_once_value(builder, WORD(0))
        with builder.if_else(builder.icmp_signed("<", work, WORD(2 * SHARE_WORK))) as (alone, together):
            with alone, builder.if_then(builder.icmp_signed(">", items, WORD(0))):
                builder.store(builder.call(task, [packed, WORD(0), items]), error)
            with together:
                job = [builder.ptrtoint(task, WORD), packed, items, work]
                builder.store(distribute.emit_call(context, builder, (types.int64,) * 4, job)[1], error)
        return builder.load(error)


def kernel(function: Callable[..., None]) -> Kernel:
    """Make ``function(lo, hi, *args)`` a `Kernel`."""
    return Kernel(function)


@templates.infer_getattr
class _KernelAttributes(templates.AttributeTemplate):
    key = types.Function

    def resolve_over(self, typ: Any) -> Any:
        return type_of(typ.typing_key.compiled_over) if isinstance(typ.typing_key, Kernel) else None


lower_getattr(types.Function, "over")(lambda context, *_: context.get_dummy_value())
