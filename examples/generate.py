"""Continue a prompt with a pretrained GPT-2 or Llama model, greedily unless a sampling option is set."""

import argparse
import itertools
import sys
import time

import numpy as np
from decoder import FORMATS, Session, load
from pretrained import check_text, checked_ids, optional_json, read_tokenizer

import numbaops as nb


def parse(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on Hugging Face, or a folder")
    add("--weights", choices=FORMATS, default="float32", help="how to store the matrices (default float32)")
    add("--prompt", default="The three laws of motion are", help="it is continued as given, with no template")
    add("--tokens", type=int, default=64, help="the most tokens to add (default 64)")
    add("--temperature", type=float, help="1 if another sampling option is set")
    add("--top-k", type=int)
    add("--top-p", type=float)
    add("--min-p", type=float)
    add("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if options.tokens < 0:
        parser.error("--tokens must not be negative")
    return options


def sampler(options):
    """Make ``choose(logits, step)``."""
    filters = options.top_k, options.top_p, options.min_p
    temperature = float(filters != (None,) * 3) if options.temperature is None else options.temperature

    def choose(logits, step):
        return nb.categorical_sample(logits, options.seed, step, temperature, *filters)

    try:
        choose(np.zeros((1, 2), np.float32), 0)
    except ValueError as error:
        raise SystemExit(f"cannot sample: {str(error).partition(': ')[2]}") from None
    return choose


def continuation(session, prompt, count, choose, seconds):
    """Yield up to `count` tokens. `seconds` gets the time of the prompt, and then of each later token."""
    tokens = np.array([prompt])
    for step in range(count):
        start = time.perf_counter()
        tokens = choose(session.feed(tokens), step)[:, None]
        seconds.append(time.perf_counter() - start)
        yield int(tokens[0, 0])


def pieces(tokenizer, prompt, tokens):
    """Yield the text that each token adds. The first bytes of a character wait for the others."""
    ids, shown = list(prompt), len(tokenizer.decode(prompt))
    for token in tokens:
        ids.append(token)
        yield (piece := tokenizer.decode(ids).rstrip("\ufffd")[shown:])
        shown += len(piece)
    yield tokenizer.decode(ids)[shown:]


def main(arguments=None):
    options = parse(arguments)
    choose, (model, config) = sampler(options), load(options.model, options.weights)
    tokenizer = read_tokenizer(options.model)
    check_text(options.prompt)
    prompt = tokenizer.encode(options.prompt).ids or [config.get("bos_token_id")]
    if prompt == [None]:
        raise SystemExit("the prompt is empty, and this model has no token to start from")
    checked_ids(prompt, model.embedding.shape[0])
    if len(prompt) > model.context:
        raise SystemExit(f"the prompt has {len(prompt)} tokens, but the model's context is {model.context}")
    count = min(options.tokens, model.context + 1 - len(prompt))
    if count < options.tokens:
        print(f"The context of {model.context} tokens has room for only {count} more.", file=sys.stderr)

    session = Session(model, len(prompt) + count + 2)
    for length in 1, 2:  # compile decoding and prefill
        session.feed(np.zeros((1, length), np.int64))
        session.length = 0

    sys.stdout.reconfigure(errors="replace")
    print(options.prompt, end="", flush=True)
    settings = config, optional_json(options.model, "generation_config.json")
    seconds, ends = [], [token for each in settings for token in np.ravel(each.get("eos_token_id"))]
    tokens = continuation(session, prompt, count, choose, seconds)
    for piece in pieces(tokenizer, prompt, itertools.takewhile(lambda token: token not in ends, tokens)):
        print(piece, end="", flush=True)
    prefill, decode = (
        n / sum(part) if part else 0
        for n, part in [(len(prompt), seconds[:1]), (len(seconds) - 1, seconds[1:])]
    )
    print(f"\nprefill {prefill:.1f} tokens/s, decode {decode:.1f} tokens/s")


if __name__ == "__main__":
    main()
