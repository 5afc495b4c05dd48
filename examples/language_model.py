"""Train a word-level language model in the style of AWD-LSTM, with explicit backward calls.

It has tied weights, four kinds of dropout, penalties on the activations and on their changes,
truncated backpropagation with carried state, and gradient clipping. Each piece of the model returns
its result and a function that takes the result's gradient back.
"""

import argparse
import codecs
import re
import sys
import unicodedata
from collections import Counter
from itertools import count, cycle, islice, pairwise
from pathlib import Path
from pydoc_data.topics import topics

import chardet
import numpy as np
from tqdm import tqdm

import numbaops as nb

LEAST_TOKENS, MOST_WORDS = 1000, 10_000
BATCH, TRUNCATION, MOST_EPOCHS, CACHE_WINDOW = 20, 35, 20, 500
EMBEDDING_DROPOUT, WEIGHT_DROPOUT, INPUT_DROPOUT, HIDDEN_DROPOUT = 0.1, 0.3, 0.3, 0.3
ACTIVATION_PENALTY, CHANGE_PENALTY = 2.0, 1.0


def read_text(path, encoding=None):
    data = Path(path).read_bytes()
    encoding = encoding or chardet.detect(data, max_bytes=len(data) + 1, prefer_superset=True)["encoding"]
    if encoding is None:
        raise ValueError("not a text file in a known encoding (see --encoding)")
    print(f"Reading {path} as {encoding}; --encoding chooses another.")
    text = codecs.getincrementaldecoder(encoding)().decode(data)  # leaves out a last character that is cut
    return re.sub("\r\n?", "\n", text.removeprefix("\ufeff").removesuffix("\x1a"))  # \x1a ends a DOS file


def python_documentation():
    """Topics quote each other, which would leak the validation text into training."""
    return "\n\n".join(dict.fromkeys(part for topic in topics.values() for part in topic.split("\n\n")))


def read_tokens(path=None, encoding=None):
    """The words and runs of one punctuation mark in a file, or in the Python documentation."""
    text = python_documentation() if path is None else read_text(path, encoding)
    text = unicodedata.normalize("NFC", text.replace("\ufeff", "")).lower()
    # Combining marks, such as Hindi's vowel signs, and the two joiners belong to a word, but are not in \w.
    marks = "".join(c for c in set(text) if unicodedata.category(c).startswith("M")) + "\u200c\u200d"
    tokens = [match[0] for match in re.finditer(rf"\w[\w{marks}]*|(\S)\1*", text)]
    if len(tokens) < LEAST_TOKENS:
        raise ValueError(f"too short: it has {len(tokens)} tokens, and training needs {LEAST_TOKENS}")
    return tokens


def split_and_number(tokens):
    """Training ids, validation ids and the number of words. Id 0 is any word too rare to learn."""
    cut = len(tokens) * 9 // 10
    words = [word for word, uses in Counter(tokens[:cut]).most_common(MOST_WORDS) if uses > 1]
    numbers = dict(zip(words, count(1)))
    ids = np.array([numbers.get(token, 0) for token in tokens])
    return ids[:cut], ids[cut:], len(words) + 1


def lstm_layer(x, state, weights, grads, drop):
    w_ih, w_hh, bias = weights
    w_hh, undrop = drop(w_hh, WEIGHT_DROPOUT)
    arguments = x, *(state or (None, None)), w_ih, w_hh, bias
    (y, *state), saved = nb.lstm_forward(*arguments)

    def backward(grad):
        out = None, None, None, grads[0], None, grads[2]
        dx, _, _, _, dw_hh, _ = nb.lstm_backward((grad, None, None), *arguments, saved=saved, out=out)
        undrop(dw_hh, out=grads[1])
        return dx

    return y, state, backward


def qrnn_layer(x, state, weights, grads, drop):
    (weight, undrop), bias = drop(weights[0], WEIGHT_DROPOUT), weights[1]
    before_f, before_z, before_o = np.split(nb.linear(x, weight, bias), 3, axis=-1)
    f, z, o = nb.sigmoid(before_f), nb.tanh(before_z), nb.sigmoid(before_o)
    c = nb.qrnn_pool(f, z, state)

    def backward(grad):
        do, dc = nb.multiply_backward(grad, o, c)
        df, dz, _ = nb.qrnn_pool_backward(dc, f, z, state)
        gates = (
            nb.sigmoid_backward(df, before_f),
            nb.tanh_backward(dz, before_z),
            nb.sigmoid_backward(do, before_o),
        )
        dx, dweight, _ = nb.linear_backward(
            np.concatenate(gates, -1), x, weight, bias, out=(None, None, grads[1])
        )
        undrop(dweight, out=grads[0])
        return dx

    return nb.multiply(o, c), c[-1], backward


def penalties(h, dropped):
    """The cost of large and of fast-changing activations, and its gradients for the two arguments."""
    scale = ACTIVATION_PENALTY / dropped.size
    cost = scale * nb.squared_norm(dropped) + CHANGE_PENALTY * nb.mse_loss(h[1:], h[:-1])
    dlater, dearlier = nb.mse_loss_backward(CHANGE_PENALTY, h[1:], h[:-1])
    dh = np.zeros_like(h)
    dh[1:] += dlater
    dh[:-1] += dearlier
    return cost, dh, nb.squared_norm_backward(scale, dropped)


def dropouts(seed):
    """``drop(x, p, shared_axes)``, with a new mask for each call. With no seed, it drops nothing."""
    offsets = count()

    def drop(x, p, shared_axes=()):
        if seed is None:
            return x, None
        mask = p, seed, next(offsets), shared_axes
        return nb.dropout(x, *mask), lambda grad, out=None: nb.dropout_backward(grad, x, *mask, out=out)

    return drop


class Model:
    """An embedding, two recurrent layers, and an output layer that shares the embedding's table."""

    def __init__(self, words, width, cell, softmaxes, dtype=np.float32):
        self.layer, self.softmaxes = {"lstm": lstm_layer, "qrnn": qrnn_layer}[cell], softmaxes
        groups = [
            [(words, width), (words,)],
            [(softmaxes * width, width), (softmaxes, width)] * (softmaxes > 1),
        ]
        for n, m in pairwise((width, 2 * width, width)):
            groups.append([(4 * m, n), (4 * m, m), (4 * m,)] if cell == "lstm" else [(3 * m, n), (3 * m,)])

        def in_one_buffer():
            flat, views = nb.flat_views([shape for group in groups for shape in group], dtype)
            views = iter(views)
            return flat, [list(islice(views, len(group))) for group in groups]

        self.flat, (self.tied, self.mixing, *self.layers) = in_one_buffer()
        self.flat_grad, (self.dtied, self.dmixing, *self.dlayers) = in_one_buffer()
        for offset, array in enumerate(sum(self.layers, self.tied + self.mixing)):
            if array.ndim == 2:
                array[...] = nb.normal(array.shape, 0, offset) / np.sqrt(array.shape[1])

    def encode(self, ids, states, drop):
        """The last layer's output ``(T, N, width)``, and the layers' new states."""
        table, undrop_words = drop(self.tied[0], EMBEDDING_DROPOUT, shared_axes=1)
        x, backwards, new_states = nb.embedding(ids, table), [], []
        for p, weights, grads, state in zip(
            (INPUT_DROPOUT, HIDDEN_DROPOUT), self.layers, self.dlayers, states
        ):
            x, undrop = drop(x, p, shared_axes=0)
            x, state, layer_backward = self.layer(x, state, weights, grads, drop)
            backwards += [undrop, layer_backward]
            new_states.append(state)

        def backward(grad):
            for step in reversed(backwards):
                grad = step(grad)
            self.dtied[0] += undrop_words(nb.embedding_backward(grad, ids, table))

        return x, new_states, backward

    def mixture(self, h):
        """The log-probabilities of a mixture of softmaxes, for rows `h`."""
        before = nb.linear(h, self.mixing[0])
        contexts = nb.tanh(before).reshape(len(h), self.softmaxes, -1)
        scores = nb.linear(contexts, *self.tied), nb.linear(h, self.mixing[1])
        log_probs, saved = nb.mixture_log_softmax_forward(*scores)

        def backward(grad):
            dlogits, dprior = nb.mixture_log_softmax_backward(grad, *scores, saved=saved)
            dcontexts = nb.linear_backward(dlogits, contexts, *self.tied, out=(None, *self.dtied))[0]
            grads = nb.tanh_backward(dcontexts.reshape(before.shape), before), dprior
            return sum(
                nb.linear_backward(grad, h, weight, out=(None, dweight, None))[0]
                for grad, weight, dweight in zip(grads, self.mixing, self.dmixing)
            )

        return log_probs, backward

    def output_loss(self, h, target):
        """The mean loss of rows `h`, and its gradient for them."""
        if self.softmaxes > 1:
            log_probs, backward = self.mixture(h)
            return nb.nll_loss(log_probs, target), backward(nb.nll_loss_backward(1.0, log_probs, target))
        loss, saved = nb.linear_cross_entropy_forward(h, *self.tied, target)
        out = None, *self.dtied
        return loss, nb.linear_cross_entropy_backward(1.0, h, *self.tied, target, saved=saved, out=out)[0]

    def differentiate(self, ids, states, seed):
        """Fill `flat_grad` for predicting ``ids[1:]``. Gives the penalised loss and the new states."""
        drop = dropouts(seed)
        h, states, encode_backward = self.encode(ids[:-1], states, drop)
        dropped, undrop = drop(h, HIDDEN_DROPOUT, shared_axes=0)
        loss, grad = self.output_loss(dropped.reshape(-1, h.shape[-1]), ids[1:].ravel())
        cost, dh, ddropped = penalties(h, dropped)
        encode_backward(dh + undrop(grad.reshape(h.shape) + ddropped))
        return loss + cost, states


def train(model, ids, most_steps, lr):
    streams = ids[: len(ids) // BATCH * BATCH].reshape(BATCH, -1).T
    starts = range(0, len(streams) - 2, TRUNCATION)
    steps = min(most_steps, MOST_EPOCHS * len(starts))
    m, v, states = np.zeros_like(model.flat), np.zeros_like(model.flat), None
    for step, start in zip(progress := tqdm(range(1, steps + 1), desc="steps"), cycle(starts)):
        states = states if start else [None, None]  # the state is carried on, but its gradient is not
        loss, states = model.differentiate(streams[start : start + TRUNCATION + 1], states, seed=step)
        nb.clip_grad_norm(model.flat_grad, 0.5)
        rate = lr * min(1, 2 * (1 - (step - 1) / steps))
        nb.adam_step(model.flat, model.flat_grad, m, v, step, rate, weight_decay=0.05)
        progress.set_postfix(loss=f"{loss:.2f}", refresh=False)


def perplexities(model, ids):
    """Of the model on one stream, without the neural cache and with it."""
    states, past, plain, cached = [None, None], (), [], []
    for start in range(0, len(ids) - 1, CACHE_WINDOW):
        chunk = ids[start : start + CACHE_WINDOW + 1]
        h, states, _ = model.encode(chunk[:-1, None], states, dropouts(None))
        h, target = h[:, 0], chunk[1:]
        logits = model.mixture(h)[0] if model.softmaxes > 1 else nb.linear(h, *model.tied)
        plain.append(nb.cross_entropy(logits, target, reduction="none"))
        cached.append(nb.neural_cache_nll(logits, h, target, *past, window=CACHE_WINDOW))
        past = h, target
    return [np.exp(np.concatenate(losses).mean()) for losses in (plain, cached)]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--text", metavar="FILE", help="what to learn (default: the Python documentation)")
    parser.add_argument("--encoding", metavar="NAME", help="that of the text (default: detect it)")
    parser.add_argument("--cell", choices=["lstm", "qrnn"], default="lstm")
    parser.add_argument("--softmaxes", metavar="K", type=int, default=1, help="mix K softmaxes in the output")
    parser.add_argument("--quick", action="store_true", help="train a small model for seconds, not minutes")
    options = parser.parse_args(arguments)
    if options.softmaxes < 1:
        parser.error(f"--softmaxes must be at least 1, not {options.softmaxes}")
    try:
        training, validation, words = split_and_number(read_tokens(options.text, options.encoding))
    except (OSError, LookupError, ValueError) as error:
        sys.exit(f"{options.text}: {getattr(error, 'strerror', None) or error}")

    print(f"{len(training)} training tokens, {len(validation)} for validation, {words} words")
    print("The first run compiles the kernels, which takes some seconds.")
    width, steps, lr = (48, 150, 2e-2) if options.quick else (200, 1500, 5e-3)
    model = Model(words, width, options.cell, options.softmaxes)
    uses = np.bincount(training, minlength=words) + 1
    model.tied[1][...] = unigram = np.log(uses / uses.sum())  # the output's bias: a good place to start
    train(model, training, steps, lr)

    names = "unigram model", options.cell, f"{options.cell} with neural cache"
    results = np.exp(-unigram[validation[1:]].mean()), *perplexities(model, validation)
    for name, perplexity in zip(names, results):
        print(f"validation perplexity, {name}: {perplexity:.1f}")
    return results


if __name__ == "__main__":
    main()
