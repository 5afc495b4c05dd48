from ..._lang import Array, Number, formula
from ..._runtime import ceil_div
from ..._runtime.cuda import RUN, cuda, divide, grid_range, launch_flat, load_runs, store_runs
from .formulas import gated, gated_backward

Run = tuple[Number, ...]


@formula
def _gated_runs(a: Run, b: Run) -> tuple[Run]:
    return (tuple(map(gated, a, b)),)


@formula
def _gradient_runs(grad: Run, a: Run, b: Run) -> tuple[Run, ...]:
    return tuple(zip(*map(gated_backward, grad, a, b)))


@cuda.jit(device=True)
def _place(item: int, width: int) -> tuple[int, int, int]:
    """The row of a run, its first column, and its length."""
    i, run = divide(item, (width + RUN - 1) // RUN)
    return i, run * RUN, min(RUN, width - run * RUN)


@cuda.jit
def _glu(runs: int, x: Array, y: Array) -> None:
    for item in grid_range(runs):
        i, j, count = _place(item, y.shape[1])
        store_runs((y[i],), j, count, _gated_runs(*load_runs((x[i, 0], x[i, 1]), j, count, RUN)))


@cuda.jit
def _glu_backward(runs: int, grad: Array, x: Array, dx: Array) -> None:
    for item in grid_range(runs):
        i, j, count = _place(item, grad.shape[1])
        found = _gradient_runs(*load_runs((grad[i], x[i, 0], x[i, 1]), j, count, RUN))
        store_runs((dx[i, 0], dx[i, 1]), j, count, found)


def glu(x: Array, y: Array) -> None:
    runs = len(y) * ceil_div(y.shape[1], RUN)
    launch_flat(_glu, runs, runs, x, y)


def glu_backward(grad: Array, x: Array, dx: Array) -> None:
    runs = len(grad) * ceil_div(grad.shape[1], RUN)
    launch_flat(_glu_backward, runs, runs, grad, x, dx)
