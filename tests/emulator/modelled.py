"""The calls whose traffic `model` counts: at least one for each family of ops, at a reduced size."""

from typing import NamedTuple

import numpy as np

import numbaops as nb

from ..cases import integers, normal, uniform


class Call(NamedTuple):
    op: str
    arguments: tuple
    is_bound_by_memory: bool = True
    unread: tuple[int, ...] = ()
    """The arguments of which the backward needs only the shape."""
    updated: tuple[int, ...] = ()


def single(*shape, seed=0):
    return np.float32(normal(*shape, seed=seed))


def half(*shape):
    return np.float16(normal(*shape))


def boxes(count, high):
    corners = uniform(count, 2, high=high)
    return np.float32(np.hstack([corners, corners + uniform(count, 2, low=2.0, high=12.0)]))


MATRIX, OTHER, IMAGES, ROW = single(128, 256), single(128, 256, seed=1), single(4, 8, 32, 32), single(256)
ROIS = np.hstack([np.zeros((16, 1), np.float32), boxes(16, 12.0)])
LATTICE = nb.log_softmax(single(24, 4, 16)), 1 + integers(4, 8, high=15), np.full(4, 24), np.full(4, 8)
CALLS = {
    "`gelu`": Call("gelu", (MATRIX,)),
    "`gelu` in float16": Call("gelu", (half(128, 256),)),
    "`multiply` by a row": Call("multiply", (MATRIX, ROW)),
    "`multiply` by channels": Call("multiply", (IMAGES, single(4, 8, 1, 1))),
    "`glu`": Call("glu", (MATRIX,)),
    "`rotary_embedding`": Call("rotary_embedding", (single(1, 8, 64, 64), np.arange(64)), unread=(0,)),
    "`dropout`": Call("dropout", (MATRIX, 0.5, 1), unread=(0,)),
    "`sum` over axis 0": Call("sum", (single(256, 256), 0), unread=(0,)),
    "`var` over axis 1": Call("var", (MATRIX, 1)),
    "`cumsum`": Call("cumsum", (MATRIX.ravel(),), unread=(0,)),
    "`softmax`": Call("softmax", (MATRIX,)),
    "`softmax` of one long line": Call("softmax", (MATRIX.ravel(),)),
    "`categorical_entropy`": Call("categorical_entropy", (MATRIX,)),
    "`mixture_log_softmax`": Call("mixture_log_softmax", (single(8, 15, 256), single(8, 15))),
    "`cross_entropy`": Call("cross_entropy", (MATRIX, integers(128, high=256))),
    "`mse_loss`": Call("mse_loss", (MATRIX, OTHER)),
    "`gaussian_kl`": Call("gaussian_kl", (MATRIX, OTHER)),
    "`layer_norm`": Call("layer_norm", (single(256, 256), ROW, ROW)),
    "`batch_norm`": Call("batch_norm", (single(16, 2, 32, 32), single(2), single(2))),
    "`max_pool2d`": Call("max_pool2d", (IMAGES, 3, 2, 1), unread=(0,)),
    "`avg_pool2d`": Call("avg_pool2d", (IMAGES, 2), unread=(0,)),
    "`resize`": Call("resize", (single(2, 8, 16, 16), (32, 32)), unread=(0,)),
    "`embedding`": Call("embedding", (np.arange(128)[::-1].copy(), MATRIX), unread=(1,)),
    "`lstm_cell`": Call("lstm_cell", (MATRIX, single(128, 64))),
    "`qrnn_pool`": Call("qrnn_pool", (np.float32(uniform(32, 4, 128)), single(32, 4, 128))),
    "`adam_step`": Call("adam_step", (MATRIX, MATRIX, MATRIX, abs(MATRIX), 1, 0.1), updated=(0, 2, 3)),
    "`box_iou`": Call("box_iou", (boxes(256, 4.0),) * 2),
    "`masks_to_boxes`": Call("masks_to_boxes", (normal(4, 96, 128) > 2,)),
    "`vmf_log_prob`": Call("vmf_log_prob", (MATRIX, OTHER, 1 + abs(single(128)))),
    "`topk`": Call("topk", (single(16, 1000), 5), False, (0,)),
    "`categorical_sample`": Call("categorical_sample", (single(16, 1000), 0), False),
    "`nms`": Call("nms", (boxes(256, 50.0), ROW, 0.5), False),
    "`anchor_targets`": Call("anchor_targets", (boxes(1024, 50.0), boxes(8, 50.0), (64, 64), 0), False),
    "`roi_align`": Call("roi_align", (single(1, 8, 24, 24), ROIS, (7, 7)), False),
    "`log_bessel_ive`": Call("log_bessel_ive", (3.0, 1 + abs(single(4096))), False),
    "`ctc_loss`": Call("ctc_loss", LATTICE, False),
    "`angular_loss`": Call("angular_loss", (single(32, 64), single(32, 64, seed=1)), False),
    "`squared_distances`": Call("squared_distances", (single(64, 32), single(64, 32, seed=1)), False),
    "`unpack` of int8": Call("unpack", (nb.pack(MATRIX, "int8"),)),
    "`conv2d`": Call("conv2d", (single(1, 16, 8, 8), single(32, 16, 3, 3), None, 1, 1), False),
    "`conv2d` in float16": Call("conv2d", (half(8, 8, 4, 4), half(64, 8, 3, 3), None, 1, 1), False),
    "Attention in float16": Call("scaled_dot_product_attention", (half(1, 1, 64, 32),) * 3, False),
}
