"""Train LoRA adapters on a text file, beside the frozen and packed weights of a GPT-2 or Llama model."""

import argparse
import os
from pathlib import Path

import numpy as np
from decoder import FORMATS, causal_attention, hidden_states, load
from language_model import python_documentation, read_text
from pretrained import checked_ids, one_line, read_tokenizer
from safetensors.numpy import save_file
from tqdm import tqdm

import numbaops as nb

ADAPTED = "qkv", "out", "up", "down"
LEAST_TOKENS, MOST_HELD_OUT, REPORTS = 200, 16, 4


def parse(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("text", nargs="?", help="a text file (default: the Python documentation)")
    add("--encoding", help="that of the file, if it is not recognised")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on Hugging Face, or a folder")
    add("--weights", choices=FORMATS, default="int8", help="how to store the frozen matrices (default int8)")
    add("--steps", type=int, default=40)
    add("--batch", type=int, default=2, help="sequences in a step (default 2)")
    add("--length", type=int, default=128, help="tokens in a sequence (default 128)")
    add("--rank", type=int, default=8)
    add("--lr", type=float, default=1e-3)
    add("--save", metavar="FILE", help="write the adapters to this new safetensors file")
    options = parser.parse_args(arguments)
    if min(options.steps, options.batch, options.length, options.rank) < 1 or not 0 < options.lr < np.inf:
        parser.error("--steps, --batch, --length, --rank and --lr must be positive and finite")
    if options.save:
        target = Path(options.save).resolve()
        if target.is_dir() or not os.access(target.parent, os.W_OK):
            parser.error(f"--save: {options.save} is not a file in a folder that can be written to")
        if target.exists():
            parser.error(f"--save: {options.save} exists, and is left as it is")
    return options


def new_adapters(model, rank, rng):
    """For each adapted matrix W, the A and B of ``W + B @ A``. B starts at 0, so the model is unchanged."""

    def pair(outputs, inputs):
        return [
            rng.standard_normal((rank, inputs), np.float32) / inputs**0.5,
            np.zeros((outputs, rank), np.float32),
        ]

    return [{name: pair(*layer[name][0].shape) for name in ADAPTED} for layer in model.layers]


def loss(adapters, windows, model):
    """Of predicting each token of the ``(N, T + 1)`` windows from those before it."""
    by_layer = {id(layer): own for layer, own in zip(model.layers, adapters)}

    def project(x, layer, name):
        a, b = by_layer[id(layer)][name]
        return nb.linear(x, *layer[name]) + nb.linear(nb.linear(x, a), b)

    positions = np.arange(windows.shape[1] - 1)
    states = hidden_states(model, windows[:, :-1], positions, causal_attention, project)
    return nb.linear_cross_entropy(states, model.head, None, windows[:, 1:])


def read_ids(options):
    try:
        text = python_documentation() if options.text is None else read_text(options.text, options.encoding)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise SystemExit(f"cannot read {options.text}: {one_line(error)}") from None
    ids = np.array(read_tokenizer(options.model).encode(text).ids, np.int64)
    if len(ids) < LEAST_TOKENS:
        raise SystemExit(
            f"{options.text} is too short: it has {len(ids)} tokens, and training needs {LEAST_TOKENS}"
        )
    return ids


def main(arguments=None):
    options, rng = parse(arguments), np.random.default_rng(0)
    ids = read_ids(options)
    model, _ = load(options.model, options.weights)
    train, held_out = np.split(checked_ids(ids, model.embedding.shape[0]), [len(ids) * 9 // 10])
    window = np.arange(min(options.length, model.context, len(held_out) - 1) + 1)
    count = min(MOST_HELD_OUT, len(held_out) // len(window))
    tests = held_out[np.linspace(0, len(held_out) - len(window), count, dtype=int)[:, None] + window]

    adapters = new_adapters(model, options.rank, rng)
    m, v = (
        [{name: list(map(np.zeros_like, own[name])) for name in own} for own in adapters] for _ in range(2)
    )
    evaluate = nb.jit(lambda adapters, windows: loss(adapters, windows, model), freeze=True)

    @nb.jit(freeze=True)
    def step(adapters, m, v, windows, number, lr):
        grads = nb.grad(loss)(adapters, windows, model)
        nb.clip_grad_norm(grads, 1.0)
        nb.adam_step(adapters, grads, m, v, number, lr)

    def held_out_loss():
        return np.mean([evaluate(adapters, test[None]) for test in tests])

    before = held_out_loss()
    print(f"step 0: held-out loss {before:.3f}", flush=True)
    for number in tqdm(range(1, options.steps + 1), leave=False, disable=None):
        windows = train[rng.integers(0, len(train) - len(window), (options.batch, 1)) + window]
        step(adapters, m, v, windows, number, options.lr * (1 - (number - 1) / options.steps))
        if number * REPORTS // options.steps > (number - 1) * REPORTS // options.steps:
            tqdm.write(f"step {number}: held-out loss {(after := held_out_loss()):.3f}")
            if not np.isfinite(after):
                raise SystemExit("training has diverged: lower --lr")
    print(f"held-out loss: {before:.3f} before training, {after:.3f} after")
    if options.save:
        named = {
            f"{i}.{name}.{part}": x
            for i, own in enumerate(adapters)
            for name in own
            for part, x in zip("AB", own[name])
        }
        try:
            save_file(named, options.save)
        except Exception as error:  # safetensors' own class
            raise SystemExit(f"cannot write {options.save}: {one_line(error)}") from None


if __name__ == "__main__":
    main()
