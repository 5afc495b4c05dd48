"""Classify digits with a small SE-ResNeXt, and show where it looks with VisualBackProp.

The picture has test digits above, and their maps below.
"""

import numpy as np
from toolbox import Array, Params, descent, digits, layer, parser, progress, report, save_rows

import numbaops as nb

WIDTH, GROUPS, BLOCKS = 32, 4, 2


def initial(rng: np.random.Generator) -> Params:
    params = {"stem": layer(rng, 1, WIDTH, 3), "head": layer(rng, WIDTH * 4 * 4, 10, gain=0.1)}
    for i in range(BLOCKS):
        params[f"reduce {i}"] = layer(rng, WIDTH, WIDTH // 2, 1)
        params[f"grouped {i}"] = layer(rng, WIDTH // 2 // GROUPS, WIDTH // 2, 3)
        params[f"expand {i}"] = layer(rng, WIDTH // 2, WIDTH, 1)
        params[f"squeeze {i}"] = layer(rng, WIDTH, WIDTH // 4)
        params[f"excite {i}"] = layer(rng, WIDTH // 4, WIDTH)
    return params


def block(params: Params, i: int, x: Array) -> Array:
    """A bottleneck that halves the size with a grouped convolution. Its channels are gated by their means."""
    y = nb.relu(nb.group_norm(nb.conv2d(x, *params[f"reduce {i}"]), GROUPS))
    y = nb.relu(nb.conv2d(y, *params[f"grouped {i}"], stride=2, padding=1, groups=GROUPS))
    y = nb.group_norm(nb.conv2d(y, *params[f"expand {i}"]), GROUPS)
    squeezed = nb.relu(nb.linear(nb.mean(y, (2, 3)), *params[f"squeeze {i}"]))
    gates = nb.sigmoid(nb.linear(squeezed, *params[f"excite {i}"]))
    return nb.relu(nb.avg_pool2d(x, 2) + y * gates[:, :, None, None])


def forward(params: Params, images: Array) -> tuple[Array, list[Array]]:
    """The logits, and the feature maps of each stage."""
    maps = [nb.relu(nb.conv2d(nb.resize(images, (16, 16)), *params["stem"], padding=1))]
    for i in range(BLOCKS):
        maps.append(block(params, i, maps[-1]))
    return nb.linear(maps[-1].reshape(len(images), -1), *params["head"]), maps


def loss(params: Params, images: Array, labels: Array) -> Array:
    return nb.cross_entropy(forward(params, images)[0], labels)


def visual_backprop(maps: list[Array]) -> Array:
    """Going back through the stages, spread the mask over what fed it and multiply by their mean."""
    *earlier, mask = (nb.mean(features, 1, keepdims=True) for features in maps)
    ones = np.ones((1, 1, 4, 4), np.float32)
    for mean in reversed(earlier):
        mask = mean * nb.conv_transpose2d(mask, ones, stride=2, padding=1)
    return mask / nb.max(mask, (2, 3), keepdims=True)


def main() -> None:
    options = parser(__doc__, "se_resnext.png").parse_args()
    rng = np.random.default_rng(0)
    (images, labels), (test_images, test_labels) = digits()
    params = initial(rng)
    step = descent(loss, params, 5e-3)

    def accuracy() -> float:
        return nb.accuracy(forward(params, test_images)[0], test_labels)

    before = accuracy()
    for _ in progress(100 if options.quick else 1200):
        batch = rng.integers(len(images), size=32)
        step(images[batch], labels[batch])
    report("test accuracy", before, accuracy())
    save_rows(options.picture, test_images[:10], visual_backprop(forward(params, test_images[:10])[1]))


if __name__ == "__main__":
    main()
