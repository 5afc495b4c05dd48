"""Copying an optional first state in, and its gradient out."""

from ..._dispatch.front import Array, copy, fill, inline


@inline
def start_from(state: Array | None, target: Array) -> None:
    if state is None:
        fill(target, 0)
    else:
        copy(state, target)


@inline
def hand_back(state: Array, target: Array | None) -> None:
    if target is not None:
        copy(state, target)
