import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, integers, normal


def tables():
    return ns.arrays(st.tuples(st.integers(2, 9), st.sampled_from([1, 3, 16, 37])))


@st.composite
def look_ups(draw):
    """No id is the padding row, whose gradient is zero by convention and not by calculus."""
    table = draw(tables())
    ids = draw(ns.arrays(ns.shapes(min_dims=0, max_dims=3, max_size=600), np.int64, 0, len(table) - 1))
    return {"ids": ids, "table": table, "padding_idx": draw(st.sampled_from([None, -1, len(table) - 1]))}


@st.composite
def bags(draw):
    table, ragged = draw(tables()), draw(st.booleans())
    rank = 1 if ragged else 2
    ids = draw(ns.arrays(ns.shapes(rank, rank, max_size=600), np.int64, 0, len(table)))
    cuts = st.lists(st.integers(0, ids.size), max_size=5).map(lambda cuts: np.sort([0, *cuts]))
    mode = draw(st.sampled_from(["mean", "sum", "max"]))
    return {
        "ids": ids,
        "table": table,
        "per_sample_weights": draw(st.none() | ns.arrays(ids.shape)) if mode == "sum" else None,
        "offsets": draw(cuts) if ragged else None,
        "mode": mode,
        "padding_idx": draw(st.none() | st.integers(-len(table), len(table) - 1)),
    }


def reads_padding(arguments):
    """See `look_ups`."""
    row = arguments["padding_idx"]
    return row is not None and (arguments["ids"] == row % len(arguments["table"])).any()


def bad_look_ups(shape):
    return [
        ({"ids": np.full(shape, 7)}, IndexError, "ids holds 7"),
        ({"ids": np.full(shape, -1)}, IndexError, "ids holds -1"),
        ({"ids": np.zeros(shape)}, TypeError, "ids must hold integers"),
        ({"padding_idx": 7}, IndexError, "padding_idx is 7"),
        ({"table": normal(7)}, ValueError, "table must have shape"),
    ]


CASES = [
    Case(
        "embedding",
        look_ups(),
        {"ids": integers(4, 3, high=6), "table": normal(7, 19), "padding_idx": 6},
        lambda: [{"ids": integers(1501, high=400), "table": normal(401, 70)}],
        empty=[
            {"ids": integers(0, 2, high=1), "table": normal(3, 2)},
            {"ids": integers(0, high=1), "table": normal(0, 2)},
            {"ids": integers(2, high=3), "table": normal(3, 0)},
        ],
        bad=bad_look_ups((4, 3)),
        peer=lambda torch, ids, table, padding_idx: torch.nn.functional.embedding(ids, table, padding_idx),
        linear=("table",),
        defeats_differences=reads_padding,
    ),
    Case(
        "embedding_bag",
        bags(),
        {
            "ids": integers(12, high=7),
            "table": normal(7, 19),
            "offsets": np.array([0, 3, 3, 8]),
            "mode": "mean",
            "padding_idx": 2,
        },
        lambda: [
            {"ids": integers(*shape, high=400), "table": normal(401, 70), "padding_idx": 5, **options}
            for shape in [(61, 35), (701, 2)]  # the backward shares out bags, not ids
            for options in [{}, {"mode": "max"}, {"mode": "sum", "per_sample_weights": normal(*shape)}]
        ],
        empty=[
            {"ids": integers(0, 2, high=1), "table": normal(3, 2)},
            {"ids": integers(2, 0, high=1), "table": normal(3, 2)},
            {"ids": integers(0, high=1), "table": normal(3, 2), "offsets": integers(0, high=1)},
        ],
        bad=[
            *bad_look_ups(12),
            ({"offsets": np.array([0, 5, 3, 8])}, ValueError, "offsets must not decrease, but 3 follows 5"),
            ({"offsets": np.array([1, 3, 3, 8])}, ValueError, "offsets must start at 0"),
            ({"offsets": np.array([0, 3, 3, 13])}, IndexError, "offsets holds 13"),
            ({"offsets": None}, ValueError, "ids without offsets"),
            ({"mode": "min"}, ValueError, "mode must be one of"),
            ({"per_sample_weights": normal(12)}, ValueError, "needs mode='sum'"),
            ({"per_sample_weights": normal(11), "mode": "sum"}, ValueError, "per_sample_weights has shape"),
        ],
        peer=lambda torch, ids, table, **options: torch.nn.functional.embedding_bag(ids, table, **options),
    ),
]
