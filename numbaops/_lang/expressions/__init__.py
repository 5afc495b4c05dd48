"""The expression graph: per-element mathematics as data, which can be differentiated, hashed and fused."""

from .derivatives import backward_expression, with_gradient
from .graph import Cast, Constant, Expression, Symbol, as_formula, capture, trace
from .interleaving import RUN, is_long_chain, on_run
from .storage import from_data, to_data
