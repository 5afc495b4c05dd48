import numpy as np
import pytest
from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, normal, uniform
from .classification import REDUCTIONS

TERMS = ns.shapes(min_dims=0, max_dims=3)
BAD_REDUCTION = {"reduction": "max"}, ValueError, "reduction must be one of"
BAD_TARGET = {"target": normal(3, 18)}, ValueError, r"target has shape \(3, 18\)"
BAD_WEIGHT = {"weight": normal(2, 3, 19)}, ValueError, "weight has shape"


def broadcasting_to(shape, **bounds):
    return ns.arrays(st.just(shape) | ns.broadcast_pairs(shape).map(lambda pair: pair[0]), **bounds)


def with_nans(draw, x):
    return np.where(draw(ns.arrays(x.shape, low=0, high=1)) < 0.2, np.nan, x)


@st.composite
def pairs(draw):
    pred = draw(ns.arrays(TERMS))
    return {"pred": pred, "target": draw(broadcasting_to(pred.shape)), "reduction": draw(REDUCTIONS)}


@st.composite
def smooth_inputs(draw):
    arguments = draw(pairs())
    weight = draw(st.none() | broadcasting_to(arguments["pred"].shape, low=0.1))
    return {**arguments, "beta": draw(st.sampled_from([1.0, 0.0, 0.3, 5.0])), "weight": weight}


@st.composite
def logistic_inputs(draw):
    logits = draw(ns.arrays(TERMS, low=-8, high=8))
    arguments = {"logits": logits, "reduction": draw(REDUCTIONS)}
    form = draw(st.sampled_from(["plain", "weighted", "ignoring"]))
    if form == "ignoring":
        return {**arguments, "target": draw(ns.arrays(logits.shape, np.int64, -1, 2)), "ignore_index": -1}
    for name in ("weight", "pos_weight") if form == "weighted" else ():
        arguments[name] = draw(broadcasting_to(logits.shape, low=0.1))
    return {**arguments, "target": draw(ns.arrays(logits.shape, low=0, high=1))}


@st.composite
def r2_inputs(draw):
    target, ignore_nan = draw(ns.arrays(ns.shapes(max_dims=3))), draw(st.booleans())
    pred = target + draw(ns.arrays(target.shape, low=-9, high=9))
    return {
        "pred": with_nans(draw, pred) if ignore_nan else pred,
        "target": with_nans(draw, target) if ignore_nan else target,
        "multioutput": draw(st.sampled_from(["uniform_average", "raw_values"])),
        "ignore_nan": ignore_nan,
    }


def reduced(terms, reduction, count):
    return terms if reduction == "none" else terms.sum() / (max(count, 1) if reduction == "mean" else 1)


def error_peer(name):
    def peer(torch, pred, target, reduction, weight=None, **options):
        terms = getattr(torch.nn.functional, name)(pred, target.expand_as(pred), reduction="none", **options)
        return reduced(terms if weight is None else terms * weight, reduction, pred.numel())

    return peer


def logistic_peer(torch, logits, target, reduction, ignore_index=-1, **weights):
    loss, counted = torch.nn.functional.binary_cross_entropy_with_logits, target != ignore_index
    return reduced(
        loss(logits, target.double(), reduction="none", **weights) * counted, reduction, counted.sum()
    )


def pair(*shape, **more):
    return {"pred": normal(*shape), "target": normal(*shape, seed=1), **more}


def error_case(name, inputs, example, *bad):
    return Case(
        name,
        inputs,
        example,
        lambda: [pair(70001), pair(70001, reduction="none")],
        empty=[pair(0, 3), pair(2, 0, reduction="none")],
        bad=[BAD_REDUCTION, BAD_TARGET, ({"pred": normal(3, 1)}, ValueError, "does not broadcast"), *bad],
        peer=error_peer(name),
    )


@st.composite
def divergences(draw):
    log_probs, log_target = draw(ns.arrays(TERMS, low=-6, high=0)), draw(st.booleans())
    target = draw(broadcasting_to(log_probs.shape, low=0.05, high=1))
    reduction = draw(REDUCTIONS | st.just("batchmean"))
    return {"log_probs": log_probs, "target": target, "reduction": reduction, "log_target": log_target}


def divergence_peer(torch, log_probs, target, reduction, log_target):
    terms = torch.nn.functional.kl_div(log_probs, target, reduction="none", log_target=log_target)
    if reduction == "batchmean":
        return terms.sum() / len(torch.atleast_1d(terms))
    return reduced(terms, reduction, terms.numel())


@st.composite
def focal_inputs(draw):
    logits = draw(ns.arrays(TERMS, low=-8, high=8))
    return {
        "logits": logits,
        "target": draw(
            ns.arrays(logits.shape, low=0, high=1).map(
                draw(st.sampled_from([np.array, lambda t: np.array(t.round())]))
            )
        ),
        "alpha": draw(st.sampled_from([0.25, -1.0, 1.0])),
        "gamma": draw(st.sampled_from([2.0, 0.0, 0.5, 3.0])),
        "reduction": draw(REDUCTIONS),
    }


CASES = [
    error_case("mse_loss", pairs(), pair(3, 19)),
    error_case("l1_loss", pairs(), pair(3, 19)),
    error_case(
        "smooth_l1_loss",
        smooth_inputs(),
        pair(3, 19, beta=0.7, weight=uniform(19)),
        BAD_WEIGHT,
        ({"beta": -1.0}, ValueError, "beta is -1"),
    ),
    Case(
        "binary_cross_entropy_with_logits",
        logistic_inputs(),
        {
            "logits": normal(3, 19),
            "target": uniform(3, 19),
            "weight": uniform(3, 1),
            "pos_weight": uniform(19),
        },
        lambda: [{"logits": normal(70001), "target": uniform(70001)}],
        empty=[{"logits": normal(0, 3), "target": uniform(0, 3)}],
        bad=[
            BAD_REDUCTION,
            BAD_TARGET,
            BAD_WEIGHT,
            ({"pos_weight": uniform(3)}, ValueError, "pos_weight has"),
        ],
        peer=logistic_peer,
    ),
    Case(
        "r2_score",
        r2_inputs(),
        pair(9, 3),
        lambda: [pair(70001), pair(4001, 19, multioutput="raw_values")],
        empty=[pair(0, 3), pair(3, 0)],
        bad=[BAD_TARGET, ({"multioutput": "variance_weighted"}, ValueError, "multioutput must be one of")],
    ),
    error_case(
        "huber_loss",
        st.builds(lambda arguments, delta: arguments | {"delta": delta}, pairs(), st.floats(0.1, 3)),
        pair(3, 19, delta=0.7),
        ({"delta": 0.0}, ValueError, "delta is 0"),
    ),
    Case(
        "kl_div",
        divergences(),
        {"log_probs": -uniform(3, 19), "target": uniform(3, 19, low=0.1), "reduction": "batchmean"},
        lambda: [
            {"log_probs": -uniform(70001), "target": uniform(70001, low=0.1), "log_target": logs}
            for logs in (False, True)
        ],
        empty=[{"log_probs": normal(0, 3), "target": uniform(3), "reduction": "batchmean"}],
        bad=[BAD_REDUCTION, BAD_TARGET],
        peer=divergence_peer,
        linear=("log_probs",),
    ),
    Case(
        "sigmoid_focal_loss",
        focal_inputs(),
        {"logits": normal(3, 19), "target": uniform(3, 19), "gamma": 1.5},
        lambda: [{"logits": normal(70001), "target": uniform(70001).round()}],
        empty=[{"logits": normal(0, 3), "target": uniform(0, 3)}],
        bad=[
            BAD_TARGET,
            ({"alpha": 2.0}, ValueError, "alpha is 2"),
            ({"gamma": -1.0}, ValueError, "gamma is -1"),
        ],
        peer=lambda torch, logits, target, **options: pytest.importorskip(
            "torchvision"
        ).ops.sigmoid_focal_loss(logits, target, **options),
    ),
]
