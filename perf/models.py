"""Models that are written once, over a dialect. Their parameters are nested lists."""

from typing import Any, NamedTuple

from .dialects import Dialect
from .rows import Maker, normal, several, uniform


def dense(inputs: int, outputs: int) -> Maker:
    return several(normal(outputs, inputs, scale=inputs**-0.5), normal(outputs, scale=0.1))


def _norm(width: int) -> Maker:
    return several(uniform(width, low=0.5, high=1.5), normal(width, scale=0.1))


class Transformer(NamedTuple):
    """The sizes of a transformer, whose hidden layers are four times its width."""

    layers: int
    width: int
    heads: int
    words: int
    batch: int
    tokens: int

    def parameters(self, *last: Maker) -> Maker:
        """Make the words' table, the positions' table, a norm, the layers, and then `last`."""
        n = self.width
        layer = several(*[dense(n, n)] * 4, _norm(n), dense(n, 4 * n), dense(4 * n, n), _norm(n))
        tables = normal(self.words, n, scale=0.1), normal(self.tokens, n, scale=0.1)
        return several(*tables, _norm(n), several(*[layer] * self.layers), *last)

    def flops(self, is_causal: bool) -> int:
        """Count the operations of the layers' products in one forward pass."""
        keys = self.tokens // 2 if is_causal else self.tokens
        return 2 * self.batch * self.tokens * self.layers * self.width * (12 * self.width + 2 * keys)


MINILM = Transformer(layers=6, width=384, heads=12, words=30522, batch=8, tokens=128)
GPT = Transformer(layers=4, width=256, heads=4, words=256, batch=4, tokens=256)


def minilm(ops: Dialect, params: Any, ids: Any) -> Any:
    """BERT's encoder, which normalises after each residual sum."""
    words, positions, norm, layers = params
    x = ops.layer_norm(ops.embedding(ids, words) + positions, *norm)
    for query, key, value, output, first_norm, up, down, second_norm in layers:
        q, k, v = ops.linear(x, *query), ops.linear(x, *key), ops.linear(x, *value)
        x = ops.layer_norm(x + ops.linear(ops.attention(q, k, v, MINILM.heads, False), *output), *first_norm)
        x = ops.layer_norm(x + ops.linear(ops.gelu(ops.linear(x, *up)), *down), *second_norm)
    return x


def gpt_loss(ops: Dialect, params: Any, ids: Any, target: Any) -> Any:
    """GPT-2's decoder, which normalises before each branch."""
    words, positions, norm, layers, head = params
    x = ops.embedding(ids, words) + positions
    for query, key, value, output, first_norm, up, down, second_norm in layers:
        h = ops.layer_norm(x, *first_norm)
        q, k, v = ops.linear(h, *query), ops.linear(h, *key), ops.linear(h, *value)
        x = x + ops.linear(ops.attention(q, k, v, GPT.heads, True), *output)
        x = x + ops.linear(ops.gelu(ops.linear(ops.layer_norm(x, *second_norm), *up)), *down)
    logits = ops.linear(ops.layer_norm(x, *norm), *head)
    return ops.cross_entropy(logits.reshape(-1, GPT.words), target.reshape(-1)).mean()


def policy_loss(ops: Dialect, params: Any, states: Any, actions: Any, returns: Any) -> Any:
    """REINFORCE: each action's negative log probability, weighted by its return."""
    first, second, last = params
    logits = ops.linear(ops.tanh(ops.linear(ops.tanh(ops.linear(states, *first)), *second)), *last)
    return (ops.cross_entropy(logits, actions) * returns).mean()


def cell_loss(ops: Dialect, params: Any, inputs: Any, h: Any) -> Any:
    """A recurrent cell with an update gate, in a Python loop over the steps."""
    gate_x, gate_h, candidate_x, candidate_h = params
    for t in range(inputs.shape[0]):
        x = inputs[t]
        gate = ops.sigmoid(ops.linear(x, *gate_x) + ops.linear(h, *gate_h))
        candidate = ops.tanh(ops.linear(x, *candidate_x) + ops.linear(h, *candidate_h))
        h = gate * h + (1 - gate) * candidate
    return (h * h).mean()


def focal_loss(ops: Dialect, logits: Any, target: Any) -> Any:
    """RetinaNet's loss, with alpha = 0.25 and gamma = 2."""
    p = ops.sigmoid(logits)
    right = p * target + (1 - p) * (1 - target)
    weight = 0.25 * target + 0.75 * (1 - target)
    return (weight * (1 - right) ** 2 * (ops.softplus(logits) - logits * target)).mean()
