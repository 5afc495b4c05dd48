"""What each random op makes of one draw: ``combine(draw, a, b, options)``, with `a` and `b` its inputs."""

from numba import types

from ..._lang import Number, Words, exp, formula, log, log1p, open_unit, select


@formula
def raw_words(words: Words, model: Number) -> Words:
    return words


@formula
def as_drawn(draw: Number, a: None, b: None, options: None) -> Number:
    return draw


@formula
def dropped(word: Number, x: Number, b: None, options: tuple[Number, Number]) -> Number:
    """``x * scale`` where `word` reaches the threshold, else 0. Without `x`, the mask itself."""
    threshold, scale = options
    keep = (word >= threshold.astype(types.uint32)) & (threshold < 2**32)
    return keep if x is None else select(keep, x * scale, 0.0)


@formula
def masked(x: Number, mask: Number, scale: Number) -> Number:
    return select(mask != 0, x * scale, 0.0)


@formula
def shifted_noise(noise: Number, mean: Number, log_var: Number, options: None = None) -> Number:
    return mean + exp(0.5 * log_var) * noise


@formula
def log_var_gradient(noise: Number, grad: Number, log_var: Number, options: None = None) -> Number:
    return 0.5 * grad * exp(0.5 * log_var) * noise


@formula
def sample_gradients(noise: Number, grad: Number, log_var: Number) -> tuple[Number, Number]:
    return grad, log_var_gradient(noise, grad, log_var)


@formula
def gumbels(words: Words, model: Number) -> Words:
    """``-log(-log(u))``. A `u` near 1 would round to it, so there the logarithm is taken from ``1 - u``."""

    def draw(word: Number) -> Number:
        low, high = open_unit(word, model), open_unit(~word, model)
        return -log(-select(low < 0.5, log(low), log1p(-high)))

    return tuple(map(draw, words))


@formula
def perturbed(noise: Number, logit: Number, b: None, options: tuple[Number]) -> Number:
    return (logit + noise) * options[0]
