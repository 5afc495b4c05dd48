"""The one step of the metric-learning losses that follows indices, on the CPU."""

from ..._lang import Array, compiled


@compiled
def exchange(scores: Array, labels: Array | None, values: Array) -> None:
    """Swap each row's value with its score in the labelled column, or on the diagonal."""
    for i in range(scores.shape[0]):
        j = i if labels is None else labels[i]
        scores[i, j], values[i, 0] = values[i, 0], scores[i, j]
