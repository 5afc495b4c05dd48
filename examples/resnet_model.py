"""ResNet-18 with an explicit backward pass.

`state` maps torchvision's names to arrays. Each layer gives its result and a function
``backward(grad, grads)``, which puts the layer's gradients into `grads` and gives that of its input.
"""

import numbaops as nb

BLOCKS = [(f"layer{stage}.{i}", 2 if stage > 1 and i == 0 else 1) for stage in (1, 2, 3, 4) for i in (0, 1)]


def conv_norm(state, conv, norm, x, stride, training):
    weight = state[f"{conv}.weight"]
    conv_arguments = x, weight, None, stride, weight.shape[-1] // 2
    z = nb.conv2d(*conv_arguments)
    running = state[f"{norm}.running_mean"], state[f"{norm}.running_var"]
    norm_arguments = z, state[f"{norm}.weight"], state[f"{norm}.bias"], *(() if training else running)
    y, saved = nb.batch_norm_forward(*norm_arguments)
    if training:
        nb.update_running_stats(*running, z, saved=saved)

    def backward(grad, grads, to_input=True):
        grad, *affine = nb.batch_norm_backward(grad, *norm_arguments, saved=saved)
        grads[f"{norm}.weight"], grads[f"{norm}.bias"] = affine
        grads[f"{conv}.weight"] = nb.conv2d_backward_weight(grad, *conv_arguments)
        return nb.conv2d_backward_input(grad, *conv_arguments) if to_input else None

    return y, backward


def stem(state, images, training):
    h, conv_backward = conv_norm(state, "conv1", "bn1", images, 2, training)
    # Pooling commutes with relu, and leaves it a quarter of the values.
    y, saved = nb.max_pool2d_forward(h, 3, 2, 1)
    nb.relu(y, out=y)

    def backward(grad, grads):
        grad = nb.max_pool2d_backward(nb.relu_backward(grad, y), h, 3, 2, 1, saved=saved)
        return conv_backward(grad, grads, to_input=not training)

    return y, backward


def residual_block(state, name, x, stride, training):
    h, first_backward = conv_norm(state, f"{name}.conv1", f"{name}.bn1", x, stride, training)
    y, second_backward = conv_norm(state, f"{name}.conv2", f"{name}.bn2", nb.relu(h, out=h), 1, training)
    shortcut, shortcut_backward = x, lambda grad, grads: grad
    if stride > 1:
        names = f"{name}.downsample.0", f"{name}.downsample.1"
        shortcut, shortcut_backward = conv_norm(state, *names, x, stride, training)
    nb.relu(nb.add(y, shortcut, out=y), out=y)

    def backward(grad, grads):
        grad = nb.relu_backward(grad, y)  # relu's result is positive exactly where its input is
        inner = second_backward(grad, grads)
        dx = first_backward(nb.relu_backward(inner, h, out=inner), grads)
        return nb.add(dx, shortcut_backward(grad, grads), out=dx)

    return y, backward


def head(state, x):
    pooled = nb.adaptive_avg_pool2d(x, 1)
    arguments = pooled.reshape(len(x), -1), state["fc.weight"], state["fc.bias"]

    def backward(grad, grads):
        grad, grads["fc.weight"], grads["fc.bias"] = nb.linear_backward(grad, *arguments)
        return nb.adaptive_avg_pool2d_backward(grad.reshape(pooled.shape), x, 1)

    return nb.linear(*arguments), backward


def layers(state, images, training=False):
    """Yield each layer's result and its backward. The last result is the logits.

    `training` normalises by the batch's statistics, and updates the running ones in `state`.
    """
    x, backward = stem(state, images, training)
    yield x, backward
    for name, stride in BLOCKS:
        x, backward = residual_block(state, name, x, stride, training)
        yield x, backward
    yield head(state, x)


def predict(state, images):
    """The logits. Nothing is kept for a backward pass."""
    for result, _ in layers(state, images):
        logits = result
    return logits


def backpropagate(tape, grad):
    """Run backwards through a list of `layers`: the gradient of its input, and those of its parameters.

    In training the images get no gradient.
    """
    grads = {}
    for _, backward in reversed(tape):
        grad = backward(grad, grads)
    return grad, grads


def train_step(state, velocity, images, labels, lr=0.01, momentum=0.9):
    """Take a step of SGD on the parameters that `velocity` names. Gives the loss before it."""
    tape = list(layers(state, images, training=True))
    loss, pullback = nb.vjp(nb.cross_entropy, tape[-1][0], labels)
    _, grads = backpropagate(tape, pullback(1.0))
    nb.sgd_step(*([arrays[name] for name in velocity] for arrays in (state, grads, velocity)), lr, momentum)
    return loss
