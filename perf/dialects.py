"""The few ops that the shared models use, as each library spells them best. Operators do the rest."""

from typing import Any

from .lazy import F, jax, nb, optax

Dialect = Any
"""One of the classes below."""


def _split(x: Any, heads: int) -> Any:
    return x.reshape(*x.shape[:2], heads, -1)


class Ours:
    @staticmethod
    def embedding(ids: Any, table: Any) -> Any:
        return nb.embedding(ids, table)

    @staticmethod
    def linear(x: Any, weight: Any, bias: Any = None) -> Any:
        return nb.linear(x, weight, bias)

    @staticmethod
    def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
        return nb.layer_norm(x, weight, bias)

    @staticmethod
    def attention(query: Any, key: Any, value: Any, heads: int, is_causal: bool) -> Any:
        """Each of the three is (batch, tokens, width), as is the result."""
        q, k, v = (_split(x, heads).transpose(0, 2, 1, 3) for x in (query, key, value))
        mixed = nb.scaled_dot_product_attention(q, k, v, is_causal=is_causal)
        return mixed.transpose(0, 2, 1, 3).reshape(query.shape)

    @staticmethod
    def cross_entropy(logits: Any, target: Any) -> Any:
        """One loss for each row."""
        return nb.cross_entropy(logits, target, reduction="none")

    gelu = staticmethod(lambda x: nb.gelu(x))
    sigmoid = staticmethod(lambda x: nb.sigmoid(x))
    softplus = staticmethod(lambda x: nb.softplus(x))
    tanh = staticmethod(lambda x: nb.tanh(x))


class Torch:
    @staticmethod
    def embedding(ids: Any, table: Any) -> Any:
        return F.embedding(ids, table)

    @staticmethod
    def linear(x: Any, weight: Any, bias: Any = None) -> Any:
        return F.linear(x, weight, bias)

    @staticmethod
    def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
        return F.layer_norm(x, weight.shape, weight, bias)

    @staticmethod
    def attention(query: Any, key: Any, value: Any, heads: int, is_causal: bool) -> Any:
        q, k, v = (_split(x, heads).transpose(1, 2) for x in (query, key, value))
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=is_causal)
        return mixed.transpose(1, 2).reshape(query.shape)

    @staticmethod
    def cross_entropy(logits: Any, target: Any) -> Any:
        return F.cross_entropy(logits, target, reduction="none")

    gelu = staticmethod(lambda x: F.gelu(x))
    sigmoid = staticmethod(lambda x: x.sigmoid())
    softplus = staticmethod(lambda x: F.softplus(x))
    tanh = staticmethod(lambda x: x.tanh())


class Jax:
    @staticmethod
    def embedding(ids: Any, table: Any) -> Any:
        return table[ids]

    @staticmethod
    def linear(x: Any, weight: Any, bias: Any = None) -> Any:
        return x @ weight.T if bias is None else x @ weight.T + bias

    @staticmethod
    def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
        return jax.nn.standardize(x, epsilon=1e-5) * weight + bias

    @staticmethod
    def attention(query: Any, key: Any, value: Any, heads: int, is_causal: bool) -> Any:
        q, k, v = (_split(x, heads) for x in (query, key, value))
        return jax.nn.dot_product_attention(q, k, v, is_causal=is_causal).reshape(query.shape)

    @staticmethod
    def cross_entropy(logits: Any, target: Any) -> Any:
        return optax.softmax_cross_entropy_with_integer_labels(logits, target)

    gelu = staticmethod(lambda x: jax.nn.gelu(x, approximate=False))
    sigmoid = staticmethod(lambda x: jax.nn.sigmoid(x))
    softplus = staticmethod(lambda x: jax.nn.softplus(x))
    tanh = staticmethod(lambda x: jax.nn.tanh(x))
