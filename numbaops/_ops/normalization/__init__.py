"""Batch, layer, RMS, group, instance and weight normalisation, scaling to unit length, and cosines.

All keep their accuracy where a variance would cancel, overflow or vanish. See `formulas`.
"""

from .channels import (
    batch_norm,
    batch_norm_backward,
    batch_norm_forward,
    group_norm,
    group_norm_backward,
    group_norm_forward,
    instance_norm,
    instance_norm_backward,
    instance_norm_forward,
    update_running_stats,
)
from .cosines import cosine_similarity, cosine_similarity_backward
from .lengths import normalize, normalize_backward, weight_norm, weight_norm_backward
from .rows import (
    layer_norm,
    layer_norm_backward,
    layer_norm_forward,
    rms_norm,
    rms_norm_backward,
    rms_norm_forward,
)

__all__ = [
    "batch_norm",
    "batch_norm_backward",
    "batch_norm_forward",
    "cosine_similarity",
    "cosine_similarity_backward",
    "group_norm",
    "group_norm_backward",
    "group_norm_forward",
    "instance_norm",
    "instance_norm_backward",
    "instance_norm_forward",
    "layer_norm",
    "layer_norm_backward",
    "layer_norm_forward",
    "normalize",
    "normalize_backward",
    "rms_norm",
    "rms_norm_backward",
    "rms_norm_forward",
    "update_running_stats",
    "weight_norm",
    "weight_norm_backward",
]
