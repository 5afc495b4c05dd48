"""Convolution."""

import math
from typing import Any

from .calls import asv_suite
from .lazy import F, jax
from .rows import Row, extra, normal, op


def convolution(
    name: str, batch: int, inputs: int, outputs: int, taps: int, side: int, stride: int = 1, groups: int = 1
) -> Row:
    padding, weight = taps // 2, (outputs, inputs // groups, taps, taps)

    def in_jax(x: Any, w: Any, b: Any) -> Any:
        y = jax.lax.conv_general_dilated(
            x, w, (stride,) * 2, [(padding,) * 2] * 2, feature_group_count=groups
        )
        return y + b[:, None, None]

    return Row(
        f"conv2d {name}",
        "vision",
        [normal(batch, inputs, side, side), normal(*weight), normal(outputs)],
        op("conv2d", stride, padding, 1, groups),
        torch=lambda x, w, b: F.conv2d(x, w, b, stride, padding, 1, groups),
        jax=in_jax,
        # Of the direct sum, so Winograd may pass 100%.
        flops=6 * batch * math.prod(weight) * (side // stride) ** 2,
        bytes=4 * batch * (3 * inputs * side**2 + 2 * outputs * (side // stride) ** 2),
    )


def jax_transposed(x: Any, w: Any, b: Any) -> Any:
    layout = "NCHW", "OIHW", "NCHW"
    y = jax.lax.conv_transpose(x, w, (2, 2), "SAME", dimension_numbers=layout, transpose_kernel=True)
    return y + b[:, None, None]


ROWS = [
    convolution("3→64 7×7 stride 2 at 224²", 8, 3, 64, 7, 224, stride=2),
    convolution("64→64 3×3 at 56²", 8, 64, 64, 3, 56),
    convolution("256→256 3×3 at 14²", 8, 256, 256, 3, 14),
    convolution("128→256 3×3 stride 2 at 28²", 8, 128, 256, 3, 28, stride=2),
    convolution("256→64 1×1 at 56²", 8, 256, 64, 1, 56),
    convolution("128→128 3×3 in 32 groups at 56²", 8, 128, 128, 3, 56, groups=32),
    convolution("depthwise 96 3×3 at 56²", 8, 96, 96, 3, 56, groups=96),
    convolution("1→16 3×3 at 28², batch 64", 64, 1, 16, 3, 28),
    Row(
        "conv_transpose2d 128→64 4×4 stride 2 at 16²",
        "vision",
        [normal(8, 128, 16, 16), normal(128, 64, 4, 4), normal(64)],
        op("conv_transpose2d", 2, 1),
        torch=lambda x, w, b: F.conv_transpose2d(x, w, b, 2, 1),
        jax=jax_transposed,
        flops=6 * 8 * 128 * 64 * 4**2 * 16**2,
    ),
    extra(
        "conv1d", normal(8, 64, 2048), normal(64, 64, 5), normal(64), torch=lambda x, w, b: F.conv1d(x, w, b)
    ),
]
Suite = asv_suite(ROWS)
