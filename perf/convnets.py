"""ResNets and MobileNetV2 for inference, with batch norm unfolded. The peers run torchvision's models.

The parameters are nested lists, whose leaves are in the order of torchvision's state dict.
"""

import math
from collections.abc import Sequence
from typing import Any

from .lazy import nb
from .models import dense
from .rows import Maker, normal, several, uniform

SIDE, CLASSES = 224, 1000
# For each stage of MobileNetV2: the expansion, the channels, the blocks and the first block's stride.
MOBILE_STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]


class _Builder:
    """Gives the makers of a network's layers, and counts their operations on one image."""

    def __init__(self) -> None:
        self.flops = 0

    def conv_norm(self, inputs: int, outputs: int, kernel: int, side: int) -> Maker:
        """`inputs` is the channels that one filter reads, and `side` that of the result."""
        shape = outputs, inputs, kernel, kernel
        self.flops += 2 * math.prod(shape) * side**2
        norm = [uniform(outputs, low=low, high=low + 1) for low in (0.5, -0.5, -0.5, 0.5)]
        return several(normal(*shape, scale=math.prod(shape[1:]) ** -0.5), *norm)

    def classifier(self, inputs: int) -> Maker:
        self.flops += 2 * inputs * CLASSES
        return dense(inputs, CLASSES)


def resnet_parameters(depths: Sequence[int], has_bottlenecks: bool) -> tuple[Maker, int]:
    """Return the maker of the parameters, and the operations of a forward pass."""
    net = _Builder()
    stem, stages, inputs, side = net.conv_norm(3, 64, 7, SIDE // 2), [], 64, SIDE // 4
    for stage, depth in enumerate(depths):
        width, blocks = 64 << stage, []
        outputs, small = width * (4 if has_bottlenecks else 1), SIDE // 4 >> stage
        for _ in range(depth):
            layers = (
                [(inputs, width, 1, side), (width, width, 3, small), (width, outputs, 1, small)]
                if has_bottlenecks
                else [(inputs, width, 3, small), (width, width, 3, small)]
            )
            branch = several(*[net.conv_norm(*layer) for layer in layers])
            shortcut = net.conv_norm(inputs, outputs, 1, small) if inputs != outputs else several()
            blocks.append(several(branch, shortcut))
            inputs, side = outputs, small
        stages.append(several(*blocks))
    return several(stem, several(*stages), net.classifier(inputs)), net.flops


def mobilenet_parameters() -> tuple[Maker, int]:
    """Return the same as `resnet_parameters`, for MobileNetV2."""
    net = _Builder()
    stem, stages, inputs, side = net.conv_norm(3, 32, 3, SIDE // 2), [], 32, SIDE // 2
    for expansion, outputs, depth, stride in MOBILE_STAGES:
        blocks, small = [], side // stride
        for _ in range(depth):
            wide = expansion * inputs
            expand = net.conv_norm(inputs, wide, 1, side) if expansion > 1 else several()
            blocks.append(
                several(expand, net.conv_norm(1, wide, 3, small), net.conv_norm(wide, outputs, 1, small))
            )
            inputs, side = outputs, small
        stages.append(several(*blocks))
    last = net.conv_norm(inputs, 1280, 1, side)
    return several(stem, several(*stages), last, net.classifier(1280)), net.flops


def conv_norm(x: Any, layer: Any, stride: int = 1, groups: int = 1) -> Any:
    filters, gain, bias, mean, var = layer
    z = nb.conv2d(x, filters, None, stride, filters.shape[-1] // 2, groups=groups)
    return nb.batch_norm(z, gain, bias, mean, var)


def resnet(params: Any, images: Any) -> Any:
    stem, stages, classifier = params
    x = nb.max_pool2d(nb.relu(conv_norm(images, stem, 2)), 3, 2, 1)
    for stage, blocks in enumerate(stages):
        for block, (branch, shortcut) in enumerate(blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            h = nb.relu(conv_norm(x, branch[0])) if len(branch) == 3 else x
            h = conv_norm(nb.relu(conv_norm(h, branch[-2], stride)), branch[-1])
            x = nb.relu(h + (conv_norm(x, shortcut, stride) if shortcut else x))
    return nb.linear(nb.mean(x, (2, 3)), *classifier)


def relu6(x: Any) -> Any:
    return nb.clip(x, 0.0, 6.0)


def mobilenet(params: Any, images: Any) -> Any:
    stem, stages, last, classifier = params
    x = relu6(conv_norm(images, stem, 2))
    for (*_, stride), blocks in zip(MOBILE_STAGES, stages):
        for block, (expand, depthwise, project) in enumerate(blocks):
            h = relu6(conv_norm(x, expand)) if expand else x
            h = relu6(conv_norm(h, depthwise, 1 if block else stride, groups=h.shape[1]))
            x = x + conv_norm(h, project) if block else conv_norm(h, project)
    return nb.linear(nb.mean(relu6(conv_norm(x, last)), (2, 3)), *classifier)
