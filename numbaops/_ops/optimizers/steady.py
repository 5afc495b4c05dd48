"""The tables of recent calls on a GPU. A model's arrays lie where they did, and need no second check."""

import threading
from collections.abc import Callable
from typing import Any

from ..._dispatch.gpu_calls import identify
from ..._runtime import gpu
from ..._runtime.device_array import DeviceArray
from ..._runtime.memory import OTHER_POOLS
from .table import Table

MOST_ARRAYS = 1 << 13  # in the tables before the newest, at about a kilobyte each

_tables: dict[Any, Table] = {}
_changing = threading.Lock()
OTHER_POOLS.append(_tables.clear)


class Steady(tuple[DeviceArray, ...]):
    """The `arrays` of a table that is kept. They own no memory, so that the caller's can be freed."""

    place: Any
    launches: dict[Any, Any]


def steady_table(arguments: tuple[Any, ...], describe: Callable[[], Table]) -> Table:
    """``describe()``, or what it gave for arrays with the same layouts, addresses and stream."""
    if (found := identify(arguments)) is None:
        return describe()
    layouts, given, place = found
    key = layouts, tuple(given.addresses)
    if table := _tables.get(key):
        return table
    table = describe()
    has_no_copy = sorted(x.address for x in table.arrays) == sorted(given.addresses)
    if has_no_copy and all(gpu().place_of(x) == place for x in table.arrays if x.size):
        arrays = Steady(DeviceArray(x.geometry, None, place.stream) for x in table.arrays)
        arrays.place, arrays.launches = place, {}
        with _changing:
            _tables[key] = table._replace(arrays=arrays)
            room = MOST_ARRAYS + len(arrays)
            for other, kept in reversed(_tables.copy().items()):
                if (room := room - len(kept.arrays)) < 0:
                    _tables.pop(other, None)
    return table
