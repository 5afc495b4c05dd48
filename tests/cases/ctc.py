import numpy as np
from hypothesis import strategies as st

from . import Case, integers, normal
from .classification import REDUCTIONS


def aligned(steps, batch, classes, labels, seed=0, blank=0):
    """Each target has an alignment. Past its length it holds -1."""
    counts = integers(batch, high=labels + 1, seed=seed)
    targets = (integers(batch, labels, low=1, high=classes, seed=seed) + blank) % classes
    return {
        "log_probs": normal(steps, batch, classes, seed=seed) - 1,
        "targets": np.where(np.arange(labels) < counts[:, None], targets, -1),
        "input_lengths": integers(batch, low=2 * labels, high=steps + 1, seed=seed),
        "target_lengths": counts,
        "blank": blank,
    }


@st.composite
def inputs(draw):
    labels, classes = draw(st.sampled_from([1, 3, 18])), draw(st.integers(2, 6))
    sizes = 2 * labels + draw(st.integers(0, 5)), draw(st.integers(1, 3)), classes, labels
    arguments = aligned(*sizes, draw(st.integers(0, 99)), draw(st.integers(0, classes - 1)))
    if draw(st.booleans()):
        arguments["targets"] = arguments["targets"][arguments["targets"] >= 0]
    if draw(st.booleans()):  # some are too short
        arguments |= {"input_lengths": arguments["input_lengths"] // 2, "zero_infinity": True}
    return {**arguments, "reduction": draw(REDUCTIONS)}


def peer(torch, log_probs, targets, input_lengths, target_lengths, reduction, zero_infinity=False, **options):
    """PyTorch's gradient is right only behind a `log_softmax`, so the rows' totals are added apart."""
    counted = torch.arange(len(log_probs))[:, None] < input_lengths
    given = log_probs.log_softmax(2), targets.clamp(min=0), input_lengths, target_lengths
    losses = torch.nn.functional.ctc_loss(*given, reduction="none", zero_infinity=True, **options)
    is_possible = torch.nn.functional.ctc_loss(*given, reduction="none", **options).isfinite()
    losses = losses - (log_probs.logsumexp(2) * counted).sum(0) * is_possible
    if reduction == "mean":
        return (losses / target_lengths.clamp(min=1)).mean()
    return losses if reduction == "none" else losses.sum()


EXAMPLE = {
    "log_probs": normal(6, 3, 4) - 1,
    "targets": np.array([[1, 1, 2], [3, 0, 0], [2, 3, 0]]),
    "input_lengths": np.array([6, 4, 5]),
    "target_lengths": np.array([3, 0, 2]),
}

CASES = [
    Case(
        "ctc_loss",
        inputs(),
        EXAMPLE,
        lambda: [aligned(90, 5, 21, 37) | {"reduction": "none"}],
        empty=[aligned(4, 0, 3, 2), aligned(0, 2, 3, 0), aligned(3, 2, 3, 0)],
        bad=[
            ({"targets": np.full((3, 3), 4)}, IndexError, "targets holds 4"),
            ({"targets": np.ones(4, int)}, ValueError, "more than the 4 joined targets"),
            ({"targets": np.ones((2, 3), int)}, ValueError, "targets has shape"),
            ({"input_lengths": np.array([7, 4, 5])}, IndexError, "input_lengths holds 7"),
            ({"target_lengths": np.array([4, 0, 2])}, IndexError, "target_lengths holds 4"),
            ({"target_lengths": np.array([1, 1])}, ValueError, "target_lengths has shape"),
            ({"blank": 4}, ValueError, "blank is 4"),
        ],
        peer=peer,
    )
]
