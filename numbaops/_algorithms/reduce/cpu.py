"""Reductions on the CPU: vectors along rows, or across columns.

Elements are stepped into short runs, and runs are merged into a block of fixed size. So no sum has
many terms, and the runs' chains of dependent operations overlap.
"""

from typing import Any

from ..._lang import (
    LANES,
    Flat,
    Formula,
    Number,
    Span,
    formula,
    inline,
    lane,
    lane_numbers,
    lanes,
    like,
    mask_of,
    select,
    shuffle,
    span,
    specialized,
    within,
)
from ..._runtime.arrays import Shape
from ..._runtime.kernels import kernel
from ..._runtime.shapes import ceil_div
from .planes import Planes, gather_state, read_state, write_state
from .reducer import Reducer, State, in_each_lane
from .stages import Stage, around_run, shortened

ROW_RUN = 16 * LANES
COLUMN_RUN = 8  # rows that stream at once; more would exceed the ways of the first-level cache
ROW_BLOCK, COLUMN_BLOCK = 32 * ROW_RUN, 32 * COLUMN_RUN
SHORT_ROW = 16  # up to here, gathering one row into each lane costs less than folding each row's lanes


@formula
def _where_active(j: Span, new: State, old: State) -> State:
    return tuple(select(mask_of(j), *pair) for pair in zip(new, old))


@formula
def _positions(j: Span, first: Number, stride: Number) -> Number:
    return like(lane_numbers(j), first) * stride + first


@formula
def _fold(merge: Formula, state: State) -> State:
    """Merge the lanes as a balanced tree."""
    for level in range(1, LANES.bit_length()):
        partners = [i ^ (LANES >> level) for i in range(LANES)]
        state = merge(state, tuple(shuffle(vector, vector, partners) for vector in state))
    return tuple(lane(vector, 0) for vector in state)


@inline
def _no_shortcut(block: Flat, first: int, blank: State) -> tuple[bool, State]:
    return False, blank


@specialized
def _rows(reducer: Reducer) -> Any:
    (blank, advance), merge, finish = reducer.formulas(), reducer.merge, reducer.finish
    shortcut = reducer.shortcut or _no_shortcut

    @kernel
    def rows(lo: int, hi: int, stage: Stage, source: Flat, target: Flat, parameter: Any) -> None:
        row, block = divmod(lo, stage.blocks)
        nothing = in_each_lane(blank(target))
        for item in range(lo, hi):
            first = row * stage.length + block * ROW_BLOCK
            stop = min(first + ROW_BLOCK, (row + 1) * stage.length)
            done, state = shortcut(source[0][first:stop], first, blank(target))
            if not done:
                total = nothing
                for start in range(first, stop, ROW_RUN):
                    run, seen = nothing, 0
                    whole = start + ROW_RUN <= stop
                    if whole:  # a fixed count is unrolled, and needs no masks
                        for k in range(ROW_RUN // LANES):
                            i = span(start + k * LANES, LANES)
                            run = advance(run, read_state(source, i), k, _positions(i, i.start, 1))
                    for j in lanes(start, start if whole else stop):
                        stepped = advance(run, read_state(source, j), seen, _positions(j, j.start, 1))
                        run, seen = _where_active(j, stepped, run), seen + 1
                    total = run if start == first else merge(total, run)
                state = _fold(merge, total)
            if stage.last:
                write_state(target, item, finish(state, parameter))
            else:
                write_state(target, item, state)
            row, block = (row + 1, 0) if block + 1 == stage.blocks else (row, block + 1)

    return rows


@specialized
def _columns(reducer: Reducer) -> Any:
    (blank, advance), merge, finish = reducer.formulas(), reducer.merge, reducer.finish

    @kernel
    def columns(
        lo: int,
        hi: int,
        stage: Stage,
        source: Flat,
        target: Flat,
        parameter: Any,
        tile: int,
        transposed: bool,
    ) -> None:
        """If `transposed`, the source is ``(inner, length)``: short rows, which are gathered."""
        _, length, inner, blocks, last = stage
        slab = source[0].size // stage.outer  # less than `length` rows, if `plan` left the last one ragged
        whole_rows = slab // inner
        row_stride, lane_stride = (1, length) if transposed else (inner, 1)
        tiles = ceil_div(inner, tile)
        line, part = divmod(lo, tiles)
        outer, block = divmod(line, blocks)
        for _item in range(lo, hi):
            first, stop = block * COLUMN_BLOCK, min((block + 1) * COLUMN_BLOCK, length)
            results = (outer * blocks + block) * inner
            for start in range(first, max(stop, 1), COLUMN_RUN):  # once even for no rows
                end = min(start + COLUMN_RUN, stop)
                for j in lanes(part * tile, min((part + 1) * tile, inner)):
                    run = in_each_lane(blank(target))
                    for k in range(start, min(end, whole_rows)):
                        offset = outer * slab + k * row_stride
                        at = _positions(j, j.start * lane_stride, lane_stride) + offset
                        x = (
                            gather_state(source, at, mask_of(j))
                            if transposed
                            else read_state(source, j + offset)
                        )
                        run = advance(run, x, k - start, at)
                    if end > whole_rows:
                        i = within(j + (outer * slab + whole_rows * inner), 0, (outer + 1) * slab)
                        stepped = advance(
                            run, read_state(source, i), whole_rows - start, _positions(i, i.start, 1)
                        )
                        run = _where_active(i, stepped, run)
                    if start > first:
                        run = merge(read_state(target, j + results), run)
                    if last and end == stop:
                        write_state(target, j + results, finish(run, parameter))
                    else:
                        write_state(target, j + results, run)
            part, block = (0, block + 1) if part + 1 == tiles else (part + 1, block)
            outer, block = (outer + 1, 0) if block == blocks else (outer, block)

    return columns


@specialized
def _merging_columns(reducer: Reducer) -> Any:
    return _columns(reducer.of_states())


@inline(memoize=True)
def plan(shape: Shape, kept: Shape, first: bool) -> tuple[Stage, Shape]:
    """The next stage, and the shape of its states."""
    outer, length, inner = around_run(shape, kept)
    # Several narrow rows fill the lanes as one.
    side_by_side = LANES if 1 < inner < 2 * LANES and length > COLUMN_BLOCK else 1
    length, inner = ceil_div(length, side_by_side), inner * side_by_side
    blocks = max(ceil_div(length, ROW_BLOCK if first and inner == 1 else COLUMN_BLOCK), 1)
    remaining = shortened(shape, kept, blocks * side_by_side)
    return Stage(outer, length, inner, blocks, remaining == kept), remaining


@inline(memoize=True)
def _tiling(stage: Stage) -> tuple[Stage, int, int, int, bool]:
    """For `_columns`: the stage, its items and the cost of each, `tile` and `transposed`."""
    transposed = stage.inner == 1 and stage.blocks == 1
    if transposed:
        stage = Stage(1, stage.length, stage.outer, 1, stage.last)
    lines = stage.outer * stage.blocks
    tile = 1024 if lines >= 8 and not transposed else 256  # a page of each row, unless threads would idle
    cost = (min(stage.length, COLUMN_BLOCK) + 1) * max(min(stage.inner, tile), LANES)
    return stage, lines * ceil_div(stage.inner, tile), cost, tile, transposed


@inline
def _along_rows(stage: Stage) -> bool:
    return stage.inner == 1 and stage.length > SHORT_ROW


def stores_runs(stage: Stage) -> bool:
    """Whether `reduce_elements` keeps unfinished states in its target, between runs."""
    return not _along_rows(stage) and stage.length > COLUMN_RUN


@inline
def reduce_elements(reducer: Reducer, stage: Stage, source: Planes, target: Planes, parameter: Any) -> None:
    if _along_rows(stage):
        cost = len(target) * (min(stage.length, ROW_BLOCK) + 4 * LANES)
        _rows(reducer).over(stage.outer * stage.blocks, cost, stage, source, target, parameter)
    else:
        stage, items, cost, tile, transposed = _tiling(stage)
        _columns(reducer).over(items, len(target) * cost, stage, source, target, parameter, tile, transposed)


@inline
def reduce_states(reducer: Reducer, stage: Stage, source: Planes, target: Planes, parameter: Any) -> None:
    stage, items, cost, tile, transposed = _tiling(stage)
    _merging_columns(reducer).over(
        items, len(target) * cost, stage, source, target, parameter, tile, transposed
    )
