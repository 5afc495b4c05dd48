"""Users' Python code on a framework's arrays: what both bridges need to run a `FlatCall`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._autodiff.flat_calls import FlatCall, Values, merged
from .._graph.evaluation import Layout, result_specs
from .._graph.graph import Routine, Spec
from .._graph.routines import for_python, from_python


class HostCall:
    """A call as a function of its *operands*, the values that are instances of `cls`. It holds the others."""

    def __init__(self, call: FlatCall, values: Values, cls: Any) -> None:
        self.call = call
        self.positions = [k for k, x in enumerate(values) if isinstance(x, cls)]
        # Their owner may change NumPy's arrays before the backward, or a graph, reads them.
        self._constants = [
            None if isinstance(x, cls) else x.copy() if isinstance(x, np.ndarray) else x for x in values
        ]
        self._routine = Routine(call.name, lambda *arrays: from_python(self.on_plain(arrays)), in_python=True)

    def values(self, operands: Values) -> list[Any]:
        return merged(self._constants, self.positions, operands)

    def on_plain(self, arrays: Values) -> tuple[Any, ...]:
        """The outputs, for views of the operands' memory. The user's code gets copies."""
        return self.call.run(self.values([for_python(x, False) for x in arrays]))

    def on_own(self, operands: Values) -> tuple[Any, ...]:
        return self.call.run(self.values(operands))

    def specs(self, operands: Sequence[Spec], on_gpu: bool) -> tuple[Spec, ...]:
        """Those of the outputs, found by running the call on constant arrays."""
        return result_specs(self._routine, tuple([Layout(*spec) for spec in operands]), on_gpu)

    def gradients(self, grads: Values, operands: Values, outputs: Values, wanted: Sequence[int]) -> list[Any]:
        """A gradient or None for each operand. `wanted` numbers operands."""
        found: Values = [None] * len(wanted)
        if wanted and any(grad is not None for grad in grads):
            positions = [self.positions[k] for k in wanted]
            found = self.call.gradients(grads, self.values(operands), outputs, positions)
        return merged([None] * len(operands), wanted, found)


def preferring(on_plain: Callable[[], Any], on_own: Callable[[], Any]) -> Any:
    """The code is meant for plain arrays, but it may be written in the framework's own functions."""
    try:
        return on_plain()
    except (TypeError, AttributeError) as error:
        try:
            return on_own()
        except (TypeError, AttributeError):
            raise error from None
