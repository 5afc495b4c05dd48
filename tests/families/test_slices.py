"""Ops that compare all pairs return to the interpreter between slices of their work."""

from types import SimpleNamespace

import numpy as np
import pytest

import numbaops as nb
from numbaops import reference
from numbaops._algorithms.items import cpu as item_loops
from numbaops._ops.boxes import cpu as boxes
from numbaops._ops.linalg import cpu as linalg
from numbaops._ops.masks import cpu as masks
from numbaops._runtime import slices
from numbaops.testing import assert_close

from ..cases import normal
from ..scenes import scattered

BOXES, POINTS, MASKS = np.float32(scattered(300)), np.float32(normal(4000, 5)), normal(20, 9, 9) > 0
CALLS = {
    "box_iou": (boxes, "_iou_rows", (BOXES, BOXES[:70])),
    "mask_iou": (masks, "_iou_pairs", (MASKS, MASKS[:7])),
    "squared_distances": (linalg, "_tiles", (POINTS, POINTS[:70])),
    "squared_distances_backward": (
        linalg,
        "_tiles",
        (np.float32(normal(4000, 70)), POINTS, POINTS[:70]),
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_all_pairs_are_compared_in_bounded_slices(name, monkeypatch):
    (module, kernel_name, arguments), sizes = CALLS[name], []
    kernel, expected = getattr(module, kernel_name), getattr(nb, name)(*arguments)

    def counted(kernel):
        return SimpleNamespace(over=lambda items, *args: sizes.append(items) or kernel.over(items, *args))

    is_factory = kernel_name == "_tiles"
    monkeypatch.setattr(
        module, kernel_name, (lambda *key: counted(kernel(*key))) if is_factory else counted(kernel)
    )
    monkeypatch.setattr(slices, "SLICE_WORK", 1)
    assert_close(getattr(nb, name)(*arguments), expected, 0, 0)
    assert len(sizes) > 1
    assert max(sizes) == slices.LEAST_ITEMS


def test_targets_that_are_computed_in_slices_are_the_same(monkeypatch):
    arguments = BOXES, BOXES[:7] + 1, (1000, 1000), 0
    nb.anchor_targets(*arguments)  # compiles, which would freeze the patched constants
    for module in item_loops, slices:
        monkeypatch.setattr(module, "SLICE_WORK", 1)
    assert_close(nb.anchor_targets(*arguments), reference.anchor_targets(*arguments))
