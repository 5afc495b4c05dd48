from hypothesis import strategies as st

from numbaops.testing import strategies as ns

from . import Case, normal


@st.composite
def broadcasting(draw, required, optional=()):
    shapes = draw(ns.broadcast_pairs())
    names = [*required, *(name for name in optional if draw(st.booleans()))]
    arrays = {name: draw(ns.arrays(st.sampled_from(shapes))) for name in names}
    return {**arrays, "reduction": draw(st.sampled_from(["mean", "sum", "none"]))}


def arrays(names, *shape):
    return {name: normal(*shape, seed=seed) for seed, name in enumerate(names)}


def reduced(terms, reduction):
    return terms if reduction == "none" else getattr(terms, reduction)()


def torch_normal(torch, mean, log_var):
    zero = torch.zeros((), dtype=torch.float64)
    mean, log_var = (zero if value is None else value for value in (mean, log_var))
    return torch.distributions.Normal(mean, torch.exp(log_var / 2))


def torch_kl(torch, mean, log_var, reduction, prior_mean=None, prior_log_var=None):
    pair = torch_normal(torch, mean, log_var), torch_normal(torch, prior_mean, prior_log_var)
    return reduced(torch.distributions.kl_divergence(*pair), reduction)


NLL = "x", "mean", "log_var"
KL = "mean", "log_var", "prior_mean", "prior_log_var"
BAD = [
    ({"log_var": normal(3)}, ValueError, "mean and log_var .* do not broadcast"),
    ({"reduction": "batchmean"}, ValueError, "reduction must be one of"),
]

CASES = [
    Case(
        "gaussian_nll",
        broadcasting(NLL),
        {**arrays(NLL, 3, 19), "log_var": normal(19), "reduction": "mean"},
        lambda: [{**arrays(NLL, 37, 1001), "reduction": reduction} for reduction in ("sum", "none")],
        empty=[{**arrays(NLL, 0, 3), "log_var": normal(3)}],
        bad=[*BAD, ({"x": normal(2, 19)}, ValueError, "x and the distribution")],
        peer=lambda torch, x, mean, log_var, reduction: reduced(
            -torch_normal(torch, mean, log_var).log_prob(x), reduction
        ),
    ),
    Case(
        "gaussian_kl",
        broadcasting(KL[:2], KL[2:]),
        {**arrays(KL, 3, 19), "prior_mean": normal(19), "reduction": "sum"},
        lambda: [arrays(KL[:2], 37, 1001), {**arrays(KL, 37, 1001), "reduction": "none"}],
        empty=[arrays(KL[:2], 0, 3)],
        bad=[*BAD, ({"prior_mean": normal(2)}, ValueError, "prior_mean and prior_log_var")],
        peer=torch_kl,
    ),
]
