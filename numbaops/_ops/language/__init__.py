"""The output layers of language models."""

from .cache import neural_cache_nll
from .mixture import mixture_log_softmax, mixture_log_softmax_backward, mixture_log_softmax_forward
from .projection import linear_cross_entropy, linear_cross_entropy_backward, linear_cross_entropy_forward

__all__ = [
    "linear_cross_entropy",
    "linear_cross_entropy_backward",
    "linear_cross_entropy_forward",
    "mixture_log_softmax",
    "mixture_log_softmax_backward",
    "mixture_log_softmax_forward",
    "neural_cache_nll",
]
