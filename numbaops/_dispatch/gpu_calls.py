"""Calls on GPU arrays. The first with given layouts and options is recorded, and later ones replay that."""

import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .._compiler.errors import Rejected
from .._compiler.nested import leaves, map_leaves
from .._runtime.arrays import SKIP, gpu
from .._runtime.device_array import DeviceArray
from .._runtime.memory import OTHER_POOLS
from .._runtime.placeholders import NeedsValues

MOST_CALLS = 2048

_calls: dict[Any, "_Call"] = {}
_changing = threading.Lock()
OTHER_POOLS.append(lambda: _calls.clear())  # the plans hold tables and streams


class _NoKey(Exception):
    """An argument is of a kind that only the general path takes."""


class _Arrays:
    """Those of one call, and after them its new ones."""

    __slots__ = "addresses", "given", "owners", "streams"

    def __init__(self) -> None:
        self.given: list[Any] = []
        self.owners: list[Any] = []
        self.addresses: list[int] = []
        self.streams: list[int | None] = []

    def key(self, x: Any) -> Any:
        """All that a recording depends on in an argument. An array is added to the lists."""
        cls = type(x)
        if x is None or x is SKIP:
            return x
        if cls is int or cls is bool or cls is str:
            return cls, x
        if cls is float:
            return x.hex()  # -0.0 differs from 0.0, and NaN equals NaN
        if isinstance(x, tuple):
            return tuple, *map(self.key, x)
        if cls is DeviceArray:
            owner, address, stream = x.owner, x.address, x.stream
            layout = type(owner), x.shape, x.strides, x.dtype, x.flags.writeable
        elif (found := getattr(x, "__cuda_array_interface__", None)) is not None and not found.get("mask"):
            owner, (address, read_only), stream = x, found["data"], found.get("stream")
            strides = found.get("strides")
            layout = cls, tuple(found["shape"]), strides and tuple(strides), found["typestr"], not read_only
        elif isinstance(x, np.generic) or (cls is np.ndarray and not x.ndim):
            return cls, x.dtype, x.tobytes()
        elif isinstance(x, np.dtype | type):
            return cls, x
        else:
            raise _NoKey
        self.given.append(x)
        self.owners.append(owner)
        self.addresses.append(address)
        self.streams.append(stream)
        return cls, layout, stream, address & 7


class _Replay(NamedTuple):
    plan: Any
    sizes: list[int]
    """Of the results' memory, and then of the scratch."""
    build: Callable[[_Arrays], Any]


class _Call:
    """The recordings for one key. They differ in how the arrays that are written to overlap the others."""

    def __init__(self, function: Any, arguments: dict[str, Any], arrays: _Arrays) -> None:
        self.replays: dict[Any, _Replay | None] = {}
        views = list(map(DeviceArray.wrap, arrays.given))
        self.bounds = [[end - x.address for end in x.bounds] if x.size else None for x in views]
        names = ["out"] * function.has_out + [name for name, kind in function.arrays.items() if kind.in_place]
        targets = {id(x) for name in names for x in leaves(arguments[name])}
        present = [k for k, bounds in enumerate(self.bounds) if bounds]
        self.pairs = [(j, k) for j in present if id(arrays.given[j]) in targets for k in present if k != j]

    def overlaps(self, addresses: list[int]) -> Any:
        bounds: Any = self.bounds
        found = []
        for j, k in self.pairs:
            if (
                bounds[j][0] - bounds[k][1]
                < (gap := addresses[k] - addresses[j])
                < bounds[j][1] - bounds[k][0]
            ):
                found.append((j, k, gap))
        return tuple(found)


def identify(values: Iterable[Any]) -> tuple[Any, _Arrays, Any] | None:
    """A key for all but the addresses in these arguments, their arrays, and where work on them goes.

    None if they must take the general path, which names what cannot be read.
    """
    arrays = _Arrays()
    try:
        key = tuple(map(arrays.key, values))
    except (_NoKey, TypeError, ValueError, RuntimeError):
        return None
    addresses = arrays.addresses
    if not addresses or not addresses[0] or (cuda := gpu()).recording():
        return None
    place = cuda.place_at(arrays.owners[0], addresses[0], arrays.streams[0])
    return (key, place, cuda.gpu_count() > 1 and tuple(map(cuda.gpu_holding, addresses))), arrays, place


def replayed(function: Any, arguments: dict[str, Any]) -> tuple[Any] | None:
    """The results of a call of a `Function`, in a tuple. None if it must take the general path."""
    seeds = {name: arguments[name] for name in function.seeds if arguments[name] is not None}
    if (found := identify((arguments | dict.fromkeys(seeds, 0) if seeds else arguments).values())) is None:
        return None
    key, arrays, place = (function, found[0]), found[1], found[2]
    addresses = arrays.addresses
    if (call := _calls.get(key)) is None:
        try:
            call = _remembered(key, _Call(function, arguments, arrays))
        except TypeError:
            return None
    overlaps = call.overlaps(addresses) if call.pairs else ()
    if overlaps not in call.replays:
        call.replays = {overlaps: _recorded(function, arguments, arrays, place)} | _recent(call.replays)
    if (replay := call.replays.get(overlaps)) is None:
        return None
    if seeds:
        addresses += seeds.values()
        arrays.owners += seeds
    for size in replay.sizes:
        owner, address = place.allocator.allocate(size, place, arrays.owners[0])
        arrays.owners.append(owner)
        addresses.append(address)
    if not gpu().in_order(place, replay.plan.streams, replay.plan.queue, addresses, place.stream):
        return None
    return (replay.build(arrays),)


def _recent(replays: dict[Any, Any]) -> dict[Any, Any]:
    return dict(list(replays.items())[:3])


def _remembered(key: Any, call: _Call) -> _Call:
    with _changing:
        if len(_calls) >= MOST_CALLS:
            del _calls[next(iter(_calls))]
        _calls[key] = call
    return call


def _builder(
    y: Any, recording: Any, views: list[DeviceArray], exports: bool, is_saved: bool = False
) -> Callable[[_Arrays], Any]:
    """How a replay makes the result `y`. Its memory joins the operands of the `recording`."""
    if isinstance(y, tuple):
        parts, make = (
            [_builder(x, recording, views, exports, is_saved) for x in y],
            getattr(type(y), "_make", tuple),
        )
        return lambda arrays: make([part(arrays) for part in parts])
    if isinstance(y, np.ndarray | list | dict) or (type(y) is DeviceArray and y.origin is None):
        raise NeedsValues
    if type(y) is not DeviceArray:
        return lambda arrays: y
    if y.origin not in recording.operands:
        recording.operands.append(y.origin)
    k, offset = recording.operands.index(y.origin), y.size and y.address - y.origin.address
    if k < len(views) and y is views[k]:
        return (
            (lambda arrays: DeviceArray.wrap(arrays.given[k])) if is_saved else lambda arrays: arrays.given[k]
        )
    layout, stream = (y.shape, y.strides, y.dtype), recording.place.stream
    if exports:
        export = gpu().exporter(recording.place, *layout)
        return lambda arrays: export(arrays.owners[k], arrays.addresses[k] + offset)
    return lambda arrays: DeviceArray.at(arrays.addresses[k] + offset, *layout, arrays.owners[k], stream)


def _recorded(function: Any, arguments: dict[str, Any], arrays: _Arrays, place: Any) -> _Replay | None:
    cuda = gpu()
    if any(cuda.allocator_for(type(owner)) is not place.allocator for owner in arrays.owners):
        return None
    recording = cuda.Recording(place)
    views: list[DeviceArray] = []

    def stand_in(x: Any) -> Any:
        if not hasattr(x, "__cuda_array_interface__"):
            return x
        views.append(recording.given(DeviceArray.wrap(x)))
        return views[-1]

    exports = not any(type(x) is DeviceArray for name in function.arrays for x in leaves(arguments[name]))
    try:
        given = {name: map_leaves(stand_in, x) for name, x in arguments.items()}
        given |= {name: recording.open_seed() for name in function.seeds if given[name] is not None}
        supplied, results = len(recording.operands), recording.run(function.converting, given)
        result = _builder(results[0] if function.keeps else results, recording, views, exports)
        saved = _builder(results[1] if function.keeps else None, recording, views, False, True)
    except (NeedsValues, Rejected):
        return None
    plan, sizes = cuda.Plan(recording), [operand.size for operand in recording.operands[supplied:]]
    build = (lambda arrays: (result(arrays), saved(arrays))) if function.keeps else result
    return _Replay(plan, sizes + [plan.scratch] * bool(plan.scratch), build)
