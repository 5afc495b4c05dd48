"""The one step of the metric-learning losses that follows indices, on a GPU."""

from ..._lang import Array
from ..._runtime.cuda import cuda, grid_range, launch_flat


@cuda.jit
def _exchange(scores: Array, labels: Array | None, values: Array) -> None:
    for i in grid_range(scores.shape[0]):
        j = i if labels is None else labels[i]
        scores[i, j], values[i, 0] = values[i, 0], scores[i, j]


def exchange(scores: Array, labels: Array | None, values: Array) -> None:
    launch_flat(_exchange, scores.shape[0], scores, labels, values)
