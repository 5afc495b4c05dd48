"""Which of many strided arrays share memory, in O(n log n) time.

Arrays whose address ranges do not meet are apart. The ranges of a matrix's columns all meet, but
are apart once addresses are taken modulo the stride between rows. Only the arrays that no such
step separates are compared exactly.
"""

import math
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..._dispatch.front import Array

NEIGHBOURS = 8  # so many arrays on from each are compared with it directly


class _Footprint(NamedTuple):
    """The bytes from `start` to `stop` that the array numbered `owner` may touch."""

    start: int
    stop: int
    owner: int
    axes: tuple[tuple[int, int], ...] = ()
    """The stride and the length of each axis that leaves gaps."""


def _bounds(x: Any) -> tuple[int, int]:
    return byte_bounds(x) if type(x) is np.ndarray else x.bounds


def _axes(x: Array) -> tuple[tuple[int, int], ...]:
    return tuple((abs(stride), length) for stride, length in zip(x.strides, x.shape) if stride and length > 1)


def _clusters(footprints: list[_Footprint]) -> list[list[_Footprint]]:
    """The sets of two or more footprints that are joined by overlapping ranges."""
    clusters: list[list[_Footprint]] = []
    reach = -math.inf
    for footprint in sorted(footprints):
        if footprint.start >= reach:
            clusters.append([])
        clusters[-1].append(footprint)
        reach = max(reach, footprint.stop)
    return [cluster for cluster in clusters if len(cluster) > 1]


def _folded(cluster: list[_Footprint]) -> list[_Footprint] | None:
    """The footprints modulo a stride that they share, or None if there is none that helps."""
    outer = [(max(f.axes)[0], f.stop - f.start) for f in cluster if f.axes]
    if not outer:
        return None
    typical = statistics.median_low(stride for stride, _ in outer)
    period = math.gcd(*(stride for stride, extent in outer if extent > typical))
    folded = []
    for start, stop, owner, axes in cluster:
        extent = stop - start - sum(stride * (length - 1) for stride, length in axes if stride % period == 0)
        if extent > period:
            return None
        first, axes = (start - cluster[0].start) % period, tuple(axis for axis in axes if axis[0] % period)
        folded.append(_Footprint(first, first + extent, owner, axes))
        if first + extent > period:  # it wraps around
            folded.append(_Footprint(first - period, first + extent - period, owner, axes))
    return folded


def _refined(cluster: list[_Footprint]) -> Iterator[list[int]]:
    folded = _folded(cluster)
    if folded is None:
        yield list(dict.fromkeys(footprint.owner for footprint in cluster))
    else:
        for part in _clusters(folded):
            yield from _refined(part)


def suspects(arrays: list[Array]) -> Iterator[list[int]]:
    """Lists of indices into `arrays`, such that any two arrays that overlap are together in one."""
    for cluster in _clusters([_Footprint(*_bounds(x), i) for i, x in enumerate(arrays) if x.size]):
        yield from _refined(
            [f if arrays[f.owner].flags.forc else f._replace(axes=_axes(arrays[f.owner])) for f in cluster]
        )


def _addresses(x: Array) -> np.ndarray:
    addresses = np.array([_bounds(x)[0]])
    for stride, length in _axes(x):
        addresses = np.add.outer(addresses, stride * np.arange(length)).ravel()
    return np.unique(addresses)


def _pair_by_elements(arrays: list[Array]) -> tuple[int, int] | None:
    """Two arrays that overlap, found by sorting the addresses of all their elements."""
    each = [_addresses(x) for x in arrays]
    starts, owners = np.concatenate(each), np.repeat(np.arange(len(each)), [part.size for part in each])
    order = np.argsort(starts)
    widths, owners = np.array([x.itemsize for x in arrays]), owners[order]
    clashes = np.flatnonzero((np.diff(starts[order]) < widths[owners[:-1]]) & (owners[:-1] != owners[1:]))
    return (int(owners[clashes[0]]), int(owners[clashes[0] + 1])) if clashes.size else None


def overlapping_pair(arrays: list[Array]) -> tuple[int, int] | None:
    """The indices of two of `arrays` that share memory, or None."""
    for members in suspects(arrays):
        on_host = type(arrays[members[0]]) is np.ndarray
        for place, a in enumerate(members if on_host else ()):
            for b in members[place + 1 : place + 1 + NEIGHBOURS]:
                if np.shares_memory(arrays[a], arrays[b]):
                    return a, b
        if not on_host or len(members) > NEIGHBOURS + 1:
            if pair := _pair_by_elements([arrays[i] for i in members]):
                return members[pair[0]], members[pair[1]]
    return None
