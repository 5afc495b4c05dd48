"""Rank sentences by how close their meaning is to a query's, with a pretrained BERT encoder."""

import argparse
import sys

import numpy as np
from language_model import read_text
from pretrained import Checkpoint, Config, check_text, one_line, optional_json, read_tokenizer
from tqdm import tqdm

import numbaops as nb

QUERY = "How do I make my code run faster?"
SENTENCES = [
    "The cat slept on the windowsill all afternoon.",
    "Profile the program first, and then optimise its hottest loop.",
    "A sprinter trains for years to gain a tenth of a second.",
    "Knead the dough until it is smooth.",
    "Compiling a Python function can speed it up a hundred times.",
]
BATCH, MOST_TOKENS = 16, 256


def load(name, format):
    """Make ``encode(tokens, lengths)``, which gives a unit vector for each sentence; and the context."""
    config, tensors = Config(name, ["bert"]), Checkpoint(name, "bert.")
    config.require("hidden_act", "gelu", "gelu")
    config.require("position_embedding_type", "absolute", "absolute")
    heads, eps = config["num_attention_heads"], config["layer_norm_eps"]
    settings = optional_json(name, "1_Pooling/config.json")
    pooling = [key.removeprefix("pooling_mode_") for key in settings if "_mode_" in key and settings[key]]
    if pooling not in ([], ["mean_tokens"], ["cls_token"]):
        raise SystemExit(f"{name} pools by {pooling}, but this example takes the mean or the first token")

    def joined(names, part):
        return np.concatenate([tensors[f"{name}.{part}"] for name in names]).astype(np.float32)

    def dense(*names):
        try:
            return nb.pack(joined(names, "weight"), format), joined(names, "bias")
        except ValueError as error:
            raise SystemExit(f"cannot load {name}: {error}") from None

    def norm(name):
        return joined([f"{name}.LayerNorm"], "weight"), joined([f"{name}.LayerNorm"], "bias"), eps

    words, places, kinds = (
        joined([f"embeddings.{kind}_embeddings"], "weight") for kind in ("word", "position", "token_type")
    )
    places, first_norm = places + kinds[0], norm("embeddings")
    layers = [
        (
            dense(*(f"{layer}.attention.self.{part}" for part in ("query", "key", "value"))),
            dense(f"{layer}.attention.output.dense"),
            norm(f"{layer}.attention.output"),
            dense(f"{layer}.intermediate.dense"),
            dense(f"{layer}.output.dense"),
            norm(f"{layer}.output"),
        )
        for layer in (f"encoder.layer.{i}" for i in range(config["num_hidden_layers"]))
    ]

    def encode(tokens, lengths):
        x = nb.layer_norm(nb.embedding(tokens, words) + places[: tokens.shape[1]], *first_norm)
        for qkv, out, norm_1, up, down, norm_2 in layers:
            q, k, v = nb.linear(x, *qkv).reshape(*tokens.shape, 3, heads, -1).transpose(2, 0, 3, 1, 4)
            mixed = nb.scaled_dot_product_attention(q, k, v, key_lengths=lengths).transpose(0, 2, 1, 3)
            x = nb.layer_norm(x + nb.linear(mixed.reshape(x.shape), *out), *norm_1)
            x = nb.layer_norm(x + nb.linear(nb.gelu(nb.linear(x, *up)), *down), *norm_2)
        if pooling == ["cls_token"]:
            return nb.normalize(x[:, 0])
        is_real = np.arange(tokens.shape[1]) < lengths[:, None]
        return nb.normalize((x * is_real[..., None]).sum(1))  # the direction of the tokens' mean

    return encode, len(places)


def embed(name, sentences, format="float32"):
    """A unit vector for each sentence. Sentences of like length share a batch."""
    (encode, context), tokenizer = load(name, format), read_tokenizer(name)
    tokenizer.enable_truncation(most := min(context, MOST_TOKENS))
    encoded = tokenizer.encode_batch(sentences)
    if cut := sum(bool(each.overflowing) for each in encoded):
        print(f"{cut} of the sentences are judged by their first {most} tokens.", file=sys.stderr)
    lengths = np.array([len(each.ids) for each in encoded])
    order, vectors = np.argsort(lengths), []
    for start in tqdm(range(0, len(order), BATCH), leave=False, disable=None):
        batch = order[start : start + BATCH]
        tokens = np.array([np.pad(encoded[i].ids, (0, lengths[batch[-1]] - lengths[i])) for i in batch])
        vectors.append(encode(tokens, lengths[batch]))
    return np.concatenate(vectors)[np.argsort(order)]


def read_lines(path, encoding):
    try:
        lines = [line.strip() for line in read_text(path, encoding).splitlines() if line.strip()]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise SystemExit(f"cannot read {path}: {one_line(error)}") from None
    if not lines:
        raise SystemExit(f"{path} has no sentences")
    return lines


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("query", nargs="?", default=QUERY)
    add("sentences", nargs="*")
    add("--file", help="a text file with one more sentence on each line")
    add("--encoding", help="that of the file, if it is not recognised")
    add(
        "--model",
        default="sentence-transformers/all-MiniLM-L6-v2",
        help="a name on Hugging Face, or a folder",
    )
    add("--weights", choices=["float32", "float16", "bfloat16", "int8", "int4"], default="float32")
    options = parser.parse_intermixed_args(arguments)
    check_text(options.query, *options.sentences)
    lines = [] if options.file is None else read_lines(options.file, options.encoding)
    sentences = options.sentences + lines or SENTENCES
    vectors = embed(options.model, [options.query, *sentences], options.weights)
    scores = vectors[1:] @ vectors[0]
    sys.stdout.reconfigure(errors="replace")
    print(options.query)
    for i in np.argsort(-scores, kind="stable"):
        print(f"{scores[i]:6.3f}  {sentences[i]}")


if __name__ == "__main__":
    main()
