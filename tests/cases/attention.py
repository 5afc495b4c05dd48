import numpy as np
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, integers, normal, uniform

LENGTHS = st.sampled_from([1, 2, 3, 7, 17, 33, 70])


@st.composite
def problems(draw):
    batch = draw(st.sampled_from([(), (1,), (2,), (2,), (2, 2)]))
    key_heads, group = draw(st.integers(1, 2)), draw(st.integers(1, 2))
    queries, keys = draw(LENGTHS), draw(LENGTHS)
    features, outputs = (draw(st.sampled_from([1, 3, 16, 18])) for _ in range(2))
    shared = draw(st.sampled_from([batch, batch, (1,) * len(batch)]))
    scores = (*batch, key_heads * group, queries, keys)
    mask_shape = tuple(
        draw(st.sampled_from([n, n, 1])) for n in scores[draw(st.integers(0, len(scores) - 1)) :]
    )
    mask = draw(st.none() | ns.arrays(mask_shape))
    if mask is not None:
        mask = draw(st.sampled_from([mask, mask > -0.5]))
    has_lengths, dropout_p = draw(st.booleans()), draw(st.sampled_from([0.0, 0.0, 0.3]))
    return {
        "query": draw(ns.arrays((*scores[:-1], features))),
        "key": draw(ns.arrays((*shared, key_heads, keys, features))),
        "value": draw(ns.arrays((*shared, key_heads, keys, outputs))),
        "attn_mask": mask,
        "dropout_p": dropout_p,
        "is_causal": draw(st.booleans()),
        "scale": draw(st.none() | st.floats(0.1, 0.5)),
        "enable_gqa": group > 1,
        "key_lengths": integers(*batch, high=keys + 1, seed=draw(st.integers(0, 99)))
        if has_lengths
        else None,
        "window": draw(st.none() | st.integers(1, 20)),
        "softcap": draw(st.none() | st.floats(1, 5)),
        "seed": draw(st.integers(0, 2**64 - 1)) if dropout_p else None,
        "offset": draw(st.integers(0, 5)),
    }


def arrays(batch, heads, key_heads, queries, keys, features, outputs):
    return {
        "query": normal(batch, queries, heads, features).swapaxes(1, 2),
        "key": normal(batch, key_heads, keys, features, seed=1),
        "value": normal(batch, key_heads, keys, outputs, seed=2),
        "enable_gqa": heads != key_heads,
    }


def large():
    return [
        arrays(1, 2, 2, 530, 530, 16, 16) | {"is_causal": True},  # several tiles, and the keys in parts
        arrays(2, 4, 2, 1, 600, 80, 80) | {"is_causal": True, "key_lengths": np.array([600, 259])},
        arrays(3, 3, 3, 50, 150, 7, 9)
        | {"attn_mask": np.arange(150) < np.reshape([150, 70, 3], (3, 1, 1, 1))},
        arrays(1, 2, 1, 300, 300, 8, 8)
        | {"attn_mask": normal(300, 300), "window": 100, "softcap": 2.0, "dropout_p": 0.2, "seed": 3},
    ]


def peer(torch, query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa, **ours):
    """PyTorch's own op, with what it lacks written as a mask and a correction of the scores."""
    from numbaops import reference

    queries, keys = query.shape[-2], key.shape[-2]
    batch = torch.broadcast_shapes(query.shape[:-3], key.shape[:-3])
    key, value = (
        x.expand(*batch, -1, -1, -1).repeat_interleave(query.shape[-3] // x.shape[-3], -3)
        for x in (key, value)
    )
    own, position = torch.arange(queries)[:, None], torch.arange(keys)
    seen = torch.ones(*batch, query.shape[-3], queries, keys, dtype=bool)
    if ours["key_lengths"] is not None:
        lengths = ours["key_lengths"][..., None, None, None]
        seen, own = seen & (position < lengths), own + (lengths - queries) * is_causal
    if is_causal or ours["window"]:
        seen = seen & (position <= own) & (own - position < (ours["window"] or keys + queries))
    added = torch.zeros(seen.shape, dtype=query.dtype)
    if attn_mask is not None:
        seen, added = (
            (seen, added + attn_mask) if attn_mask.is_floating_point() else (seen & attn_mask, added)
        )
    if cap := ours["softcap"]:
        scores = query @ key.mT * (scale or query.shape[-1] ** -0.5)
        added = added + cap * torch.tanh(scores / cap) - scores
    identity = torch.eye(keys, dtype=query.dtype).expand(*key.shape[:-1], keys)
    weights = torch.nn.functional.scaled_dot_product_attention(
        query, key, identity, added.masked_fill(~seen, -torch.inf), scale=scale
    )
    factors = reference.dropout(np.ones(weights.shape), dropout_p, ours["seed"] or 0, ours["offset"])
    return (weights * torch.tensor(factors)) @ value


CASES = [
    Case(
        "scaled_dot_product_attention",
        problems(),
        {
            **arrays(2, 4, 2, 3, 5, 6, 7),
            "query": normal(2, 4, 3, 6),
            "attn_mask": uniform(2, 1, 3, 5),
            "is_causal": True,
            "key_lengths": np.array([5, 4]),
            "window": 3,
            "softcap": 3.0,
            "dropout_p": 0.25,
            "seed": 1,
        },
        large,
        empty=[
            arrays(*shape)
            for shape in [
                (0, 2, 2, 3, 4, 5, 6),
                (1, 2, 2, 0, 4, 5, 6),
                (1, 2, 1, 3, 0, 5, 6),
                (1, 2, 2, 3, 4, 5, 0),
            ]
        ],
        bad=[
            ({"query": normal(6)}, ValueError, "need shapes"),
            ({"key": normal(2, 2, 5, 4)}, ValueError, "same positive last axis"),
            ({"value": normal(2, 2, 4, 7)}, ValueError, "differ in heads or in length"),
            ({"enable_gqa": False}, ValueError, "pass enable_gqa=True"),
            ({"query": normal(2, 3, 3, 6)}, ValueError, "not a multiple"),
            ({"attn_mask": normal(3, 4)}, ValueError, "attn_mask has shape"),
            ({"key_lengths": np.array([6, 0])}, IndexError, "key_lengths holds 6"),
            ({"key_lengths": np.array([1, 1, 1])}, ValueError, "key_lengths has shape"),
            ({"seed": None}, ValueError, "needs a seed"),
            ({"window": 0}, ValueError, "window is 0"),
            ({"softcap": -1.0}, ValueError, "softcap is -1"),
        ],
        peer=peer,
        linear=("value",),
    )
]
