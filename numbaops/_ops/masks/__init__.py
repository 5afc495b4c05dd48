"""Instance masks ``(N, H, W)``. They are booleans; in any other dtype, what is not zero counts as set."""

import numpy as np

from ..._algorithms.indices import check_indices
from ..._dispatch.front import (
    Array,
    Floats,
    Indices,
    Mask,
    Out,
    Pair,
    backends,
    ceil_div,
    check_rank,
    check_shape,
    empty,
    fail,
    inline,
    op,
    result,
)
from .._shared.boxes import check_boxes, check_size

__all__ = ["crop_masks", "mask_iou", "masks_to_boxes", "paste_masks"]

device = backends(__name__)


@op
def masks_to_boxes(masks: Mask, *, out: Out = None) -> Array:
    """The tightest float32 box around each mask. An empty mask gives zeros.

    The upper corner is exclusive, so it is one more than torchvision's.

    Examples
    --------
    >>> masks_to_boxes([[[0, 0, 0], [0, 1, 1]]])
    array([[1., 1., 3., 2.]], dtype=float32)
    """
    check_rank("masks", masks, 3, "(N, H, W)")
    boxes = result(out, (masks.shape[0], 4), masks, np.float32)
    device(masks).bound(masks, boxes)
    return boxes


@inline
def _packed(masks: Array) -> Array:
    """Each mask as int64 words with a bit per pixel, in an order that suits the device."""
    pixels = masks.shape[1] * masks.shape[2]
    words = empty((masks.shape[0], ceil_div(pixels, 64)), masks, np.int64)
    device(masks).pack(masks.reshape((masks.shape[0], pixels)), words)
    return words


@op
def mask_iou(a: Mask, b: Mask, *, out: Out = None) -> Array:
    """The float32 intersection over union of every pair: ``(N, H, W), (M, H, W) -> (N, M)``.

    ::

        iou = count(a & b) / count(a | b)

    Two empty masks give 0.

    Examples
    --------
    >>> mask_iou([[[1, 1, 0]]], [[[0, 1, 0]], [[0, 0, 1]]])
    array([[0.5, 0. ]], dtype=float32)
    """
    check_rank("a", a, 3, "(N, H, W)")
    check_rank("b", b, 3, "(M, H, W)")
    check_shape("b", b, (b.shape[0], a.shape[1], a.shape[2]))
    overlaps = result(out, (a.shape[0], b.shape[0]), a, np.float32)
    device(a).pairwise_iou(_packed(a), _packed(b), overlaps)
    return overlaps


@inline
def _check_matches(matches: Array | None, masks: Array, boxes: Array) -> None:
    if matches is None:
        check_shape("boxes", boxes, (masks.shape[0], 4))
    else:
        check_shape("matches", matches, (boxes.shape[0],))
        check_indices("matches", matches, 0, masks.shape[0])


@op
def crop_masks(
    masks: Mask, boxes: Floats, mask_size: Pair, matches: Indices | None = None, *, out: Out = None
) -> Array:
    """Resample what each box sees of its mask to a small map in ``[0, 1]``: the target of a mask head.

    Box ``r`` looks at ``masks[matches[r]]``, or at ``masks[r]``. Cell ``i`` of ``M`` is the bilinear
    sample at its centre, which along each axis is the pixel position::

        low + (i + 1/2) (high - low) / M - 1/2

    That is `roi_align` with ``sampling_ratio=1, aligned=True``. The result has the dtype of `boxes`.

    Examples
    --------
    >>> crop_masks([[[1, 1, 1, 0], [1, 1, 0, 0]]], [[0, 0, 4, 2]], (1, 2))
    array([[[1.  , 0.25]]])
    """
    check_rank("masks", masks, 3, "(N, H, W)")
    check_boxes("boxes", boxes)
    check_size("mask_size", mask_size)
    _check_matches(matches, masks, boxes)
    maps = result(out, (boxes.shape[0], mask_size[0], mask_size[1]), boxes)
    if maps.size:
        device(boxes).crop(masks, boxes, matches, maps)
    return maps


@op
def paste_masks(probs: Floats, boxes: Floats, size: Pair, threshold: float = 0.5, *, out: Out = None) -> Mask:
    """Stretch each ``(M, M)`` map of `probs` over its box, in a boolean mask of `size`.

    A pixel is set if its centre ``p`` lies in ``[low, high)`` along both axes, and the map is at
    least `threshold` there. The map is sampled bilinearly, with its edges repeated, at::

        (p - low) M / (high - low) - 1/2

    Examples
    --------
    >>> paste_masks([[[0.9, 0.2]]], [[1, 0, 5, 1]], (1, 6))
    array([[[False,  True,  True, False, False, False]]])
    """
    check_rank("probs", probs, 3, "(R, M, M)")
    if probs.shape[1] == 0 or probs.shape[2] == 0:
        fail(ValueError, "probs has shape {}, but its maps must not be empty", probs.shape)
    check_shape("boxes", boxes, (probs.shape[0], 4))
    check_boxes("boxes", boxes)
    check_size("size", size)
    masks = result(out, (probs.shape[0], size[0], size[1]), probs, np.bool_)
    if masks.size:
        device(probs).paste(probs, boxes, threshold, masks)
    return masks
