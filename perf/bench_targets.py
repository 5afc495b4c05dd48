"""The training targets of a detector."""

from .calls import asv_suite
from .rows import extra, integers
from .scenes import IMAGE, boxes

ROWS = [
    extra("anchor_targets", boxes(17100), boxes(8), size=IMAGE, seed=0, forward=True),
    extra("proposal_targets", boxes(2000), boxes(8), integers(8, high=80), seed=0, forward=True),
]
Suite = asv_suite(ROWS)
