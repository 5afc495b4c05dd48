"""Train a small MLP on scikit-learn's handwritten digits, with explicit forward and backward calls."""

import argparse
from itertools import count, pairwise

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import numbaops as nb

WIDTHS = 64, 256, 128, 10
BATCH = 64


def forward(layers, x):
    """The input of every layer, and the logits."""
    inputs = [x]
    for weight, bias in layers[:-1]:
        inputs.append(nb.relu(nb.linear(inputs[-1], weight, bias)))
    return inputs, nb.linear(inputs[-1], *layers[-1])


def backward(grad, inputs, layers, layer_grads):
    """Write every parameter's gradient into `layer_grads`."""
    for x, (weight, bias), out in reversed(list(zip(inputs, layers, layer_grads))):
        grad, _, _ = nb.linear_backward(grad, x, weight, bias, out=(None, *out))
        grad = nb.relu_backward(grad, x)  # relu's result is positive exactly where its input is


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="train for 10 epochs, not 60")
    epochs = 10 if parser.parse_args(arguments).quick else 60

    images, labels = load_digits(return_X_y=True)
    x, held_x, y, held_y = train_test_split(np.float32(images / 16), labels, random_state=0, stratify=labels)

    # One buffer holds the whole model, so that one optimizer call updates it.
    shapes = [shape for inputs, outputs in pairwise(WIDTHS) for shape in ((outputs, inputs), (outputs,))]
    (flat, params), (flat_grad, grads) = nb.flat_views(shapes), nb.flat_views(shapes)
    layers, layer_grads = list(zip(params[::2], params[1::2])), list(zip(grads[::2], grads[1::2]))
    m, v, steps = np.zeros_like(flat), np.zeros_like(flat), count(1)
    rng = np.random.default_rng(0)
    for weight, _ in layers:
        weight[...] = rng.normal(0, np.sqrt(2 / weight.shape[1]), weight.shape)

    print("The first run compiles the kernels, which takes some seconds.")
    for epoch in (progress := trange(epochs, desc="epochs")):
        for batch in np.array_split(rng.permutation(len(x)), len(x) // BATCH):
            inputs, logits = forward(layers, x[batch])
            loss, pullback = nb.vjp(nb.cross_entropy, logits, y[batch], label_smoothing=0.1)
            backward(pullback(1.0), inputs, layers, layer_grads)
            nb.adam_step(flat, flat_grad, m, v, next(steps), lr=3e-3 * (1 - epoch / epochs))
        progress.set_postfix(loss=f"{loss:.3f}")

    accuracy = nb.accuracy(forward(layers, held_x)[1], held_y)
    print(f"held-out accuracy: {accuracy:.4f}")
    return accuracy


if __name__ == "__main__":
    main()
