"""The GPT-2 and Llama families as one function, and the programs that run it with a cache."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from pretrained import Checkpoint, Config
from tqdm import tqdm

import numbaops as nb

FORMATS = "float32", "float16", "bfloat16", "int8", "int4"
CHUNK = 128
"""A prompt goes through in padded chunks of this many tokens, so one program serves every length."""


@dataclass
class Decoder:
    """A layer holds ``(weight, bias)`` under the names that `hidden_states` uses. Matrices are packed."""

    layers: list
    embedding: nb.PackedWeight
    final_norm: tuple
    head: nb.PackedWeight
    heads: int
    key_heads: int
    context: int
    norm: partial
    activation: partial
    learned_positions: np.ndarray | None = None
    frequencies: np.ndarray | None = None
    """Those of rotary embedding, in a model that has not learned its positions."""

    def __post_init__(self):
        rows, width = self.layers[0]["qkv"][0].shape[0], self.layers[0]["out"][0].shape[1]
        if rows * self.heads != width * (self.heads + 2 * self.key_heads):
            raise ValueError(f"its weights do not fit {self.heads} heads and {self.key_heads} key heads")

    @property
    def head_size(self):
        return self.layers[0]["qkv"][0].shape[0] // (self.heads + 2 * self.key_heads)


def hidden_states(
    model, tokens, positions, attend, project=lambda x, layer, name: nb.linear(x, *layer[name])
):
    """The last layer's output for ``(N, T)`` tokens. ``attend(i, q, k, v)`` is layer i's attention."""
    x, heads, with_keys = nb.embedding(tokens, model.embedding), model.heads, model.heads + model.key_heads
    if model.learned_positions is not None:
        x = x + nb.embedding(np.minimum(positions, model.context - 1), model.learned_positions)
    for i, layer in enumerate(model.layers):
        qkv = project(model.norm(x, *layer["norm 1"]), layer, "qkv")
        qkv = qkv.reshape(*tokens.shape, -1, model.head_size).transpose(0, 2, 1, 3)
        qk, v = qkv[:, :with_keys], qkv[:, with_keys:]
        if model.frequencies is not None:
            qk = nb.rotary_embedding(qk, positions, frequencies=model.frequencies)
        mixed = attend(i, qk[:, :heads], qk[:, heads:], v).transpose(0, 2, 1, 3)
        x = x + project(mixed.reshape(*tokens.shape, -1), layer, "out")
        x = x + project(
            model.activation(project(model.norm(x, *layer["norm 2"]), layer, "up")), layer, "down"
        )
    return model.norm(x, *model.final_norm)


def causal_attention(layer, q, k, v):
    """Over whole sequences, with no cache."""
    return nb.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


class Session:
    """A batch of sequences that grow together, with room for `capacity` tokens each."""

    def __init__(self, model, capacity, batch=1):
        shape = batch, model.key_heads, capacity + CHUNK, model.head_size
        self.cache = [(np.empty(shape, np.float32), np.empty(shape, np.float32)) for _ in model.layers]
        self.length = 0

        def advance(tokens, positions, cache):
            def attend(layer, q, k, v):
                for kept, new in zip(cache[layer], (k, v)):
                    nb.update_cache(kept, new, positions)
                return nb.scaled_dot_product_attention(
                    q, *cache[layer], is_causal=True, enable_gqa=True, key_lengths=lengths
                )

            lengths = positions[-1:] + 1
            return hidden_states(model, tokens, positions, attend)

        self.advance = nb.jit(advance, freeze=True)
        self.logits = nb.jit(lambda states: nb.linear(states, model.head), freeze=True)

    def feed(self, tokens):
        """Add ``(N, T)`` tokens to the cache, and give the ``(N, vocabulary)`` logits of the next ones."""
        size = 1 if tokens.shape[1] == 1 else CHUNK
        for start in range(0, tokens.shape[1], size):
            chunk = tokens[:, start : start + size]
            count = chunk.shape[1]
            if count < size:  # no real token sees the padding, and later ones overwrite it in the cache
                chunk = np.pad(chunk, [(0, 0), (0, size - count)])
            states = self.advance(chunk, np.arange(self.length, self.length + size), self.cache)
            self.length += count
        return self.logits(states[:, count - 1])


def load(name, format):
    """The model with this name or in this folder, with its matrices in one of `FORMATS`, and its config."""
    config = Config(name, FAMILIES)
    prefix, build = FAMILIES[config["model_type"]]
    try:
        return build(config, Checkpoint(name, prefix), format), config
    except ValueError as error:
        raise SystemExit(f"cannot load {name}: {error}") from None
    finally:
        nb.release_memory()  # what packing worked in


def numbered(count):
    return tqdm(range(count), "packing the layers", leave=False, disable=None)


def gpt2(config, tensors, format):
    def norm(name):
        return tensors[f"{name}.weight"].astype(np.float32), tensors.vector(f"{name}.bias")

    def dense(name):  # GPT-2 stores (in, out)
        return nb.pack(tensors[f"{name}.weight"].T, format), tensors.vector(f"{name}.bias")

    config.require("scale_attn_weights", True, True)
    config.require("scale_attn_by_inverse_layer_idx", False, False)
    kind = config.require("activation_function", "gelu_new", "gelu_new", "gelu_pytorch_tanh", "gelu")
    # A few of the last features are a hundred times the others, and magnify the rounding of the head.
    wider = {"int8": "float16", "int4": "int8"}.get(format, format)
    embedding = nb.pack(tensors["wte.weight"], wider)
    head = embedding if config.get("tie_word_embeddings", True) else nb.pack(tensors["lm_head.weight"], wider)
    names = {"qkv": "attn.c_attn", "out": "attn.c_proj", "up": "mlp.c_fc", "down": "mlp.c_proj"}
    layers = [
        {"norm 1": norm(f"h.{i}.ln_1"), "norm 2": norm(f"h.{i}.ln_2")}
        | {ours: dense(f"h.{i}.{theirs}") for ours, theirs in names.items()}
        for i in numbered(config["n_layer"])
    ]
    return Decoder(
        layers,
        embedding,
        norm("ln_f"),
        head,
        heads=config["n_head"],
        key_heads=config["n_head"],
        context=config["n_positions"],
        norm=partial(nb.layer_norm, eps=config.get("layer_norm_epsilon", 1e-5)),
        activation=partial(nb.gelu, approximate="none" if kind == "gelu" else "tanh"),
        learned_positions=tensors["wpe.weight"].astype(np.float32),
    )


def llama(config, tensors, format):
    def norm(name):
        return (tensors[f"{name}.weight"].astype(np.float32),)

    def dense(i, *names):  # projections of one input are one product
        biases = [tensors.vector(f"layers.{i}.{name}_proj.bias") for name in names]
        weight = np.concatenate([tensors[f"layers.{i}.{name}_proj.weight"] for name in names])
        return nb.pack(weight, format), None if biases[0] is None else np.concatenate(biases)

    config.require("hidden_act", "silu", "silu")
    heads = config["num_attention_heads"]
    frequencies = rotary_frequencies(config, config.get("head_dim") or config["hidden_size"] // heads)
    embedding = nb.pack(tensors["embed_tokens.weight"], format)
    head = (
        embedding if config.get("tie_word_embeddings", False) else nb.pack(tensors["lm_head.weight"], format)
    )
    layers = [
        {
            "norm 1": norm(f"layers.{i}.input_layernorm"),
            "qkv": dense(i, "self_attn.q", "self_attn.k", "self_attn.v"),
            "out": dense(i, "self_attn.o"),
            "norm 2": norm(f"layers.{i}.post_attention_layernorm"),
            "up": dense(i, "mlp.gate", "mlp.up"),
            "down": dense(i, "mlp.down"),
        }
        for i in numbered(config["num_hidden_layers"])
    ]
    return Decoder(
        layers,
        embedding,
        norm("norm"),
        head,
        heads=heads,
        key_heads=config.get("num_key_value_heads") or heads,
        context=config["max_position_embeddings"],
        norm=partial(nb.rms_norm, eps=config.get("rms_norm_eps", 1e-6)),
        activation=lambda x: nb.swiglu(*np.split(x, 2, axis=-1)),
        frequencies=frequencies,
    )


def rotary_frequencies(config, head_size):
    config.update(config.get("rope_parameters") or config.get("rope_scaling") or {})
    config.require("partial_rotary_factor", 1.0, 1.0)
    kind = config.require("rope_type", config.get("type", "default"), "default", "linear", "llama3")
    frequencies = config.get("rope_theta", 10000.0) ** (-np.arange(0, head_size, 2) / head_size)
    if kind != "llama3":
        return frequencies / (config["factor"] if kind == "linear" else 1)
    # Waves that turned few times in the original context are slowed, and those that turned often are kept.
    turns = config["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    bounds = config["low_freq_factor"], config["high_freq_factor"]
    return frequencies * np.interp(turns, bounds, (1 / config["factor"], 1))


FAMILIES = {"gpt2": ("transformer.", gpt2), "llama": ("model.", llama)}
