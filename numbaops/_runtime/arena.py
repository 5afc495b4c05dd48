"""Placing blocks of memory in one arena, so that those whose lives overlap do not."""

import bisect
from collections import defaultdict
from typing import Any

from .._compiler.host import PAGE
from .._compiler.system import CACHE_LINE

ALIGNMENT = 4 * CACHE_LINE  # what a GPU's allocator gives


def fitted(lives: dict[Any, list[int]]) -> tuple[int, dict[Any, int]]:
    """The arena's size and the offsets, if each takes the best gap at the start of its life."""
    born, dying = defaultdict(list), defaultdict(list)
    for memory, (first, last) in lives.items():
        born[first].append(memory)
        dying[last].append(memory)
    arena, offsets = _Arena(), {}
    for position in sorted(born.keys() | dying.keys()):
        for memory in sorted(born[position], key=lambda memory: -memory.size):
            offsets[memory] = arena.take(_padded(memory.size))
        for memory in dying[position]:
            arena.give_back(offsets[memory], _padded(memory.size))
    return arena.size, offsets


def _padded(size: int) -> int:
    """Large arrays whose addresses end alike would compete for the same cache sets."""
    size = -(-max(size, 1) // ALIGNMENT) * ALIGNMENT
    return size + 3 * ALIGNMENT * (size % PAGE == 0)


class _Arena:
    """A best-fit allocator."""

    def __init__(self) -> None:
        self.size = 0
        self.gaps: list[tuple[int, int]] = []
        """Each has its start and its end. They are sorted, and never adjacent."""

    def take(self, size: int) -> int:
        fitting = [
            (end - start, index) for index, (start, end) in enumerate(self.gaps) if end - start >= size
        ]
        if not fitting:
            start = self.gaps.pop()[0] if self.gaps and self.gaps[-1][1] == self.size else self.size
            self.size = start + size
            return start
        index = min(fitting)[1]
        start, end = self.gaps[index]
        self.gaps[index : index + 1] = [(start + size, end)] * (start + size < end)
        return start

    def give_back(self, start: int, size: int) -> None:
        index, end = bisect.bisect(self.gaps, (start, start)), start + size
        if index < len(self.gaps) and self.gaps[index][0] == end:
            end = self.gaps.pop(index)[1]
        if index and self.gaps[index - 1][1] == start:
            index, start = index - 1, self.gaps.pop(index - 1)[0]
        self.gaps.insert(index, (start, end))
