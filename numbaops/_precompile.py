"""Filling the compile cache ahead of time.

Compiling an op's front for the types of a typical call, as a user's ``@njit`` function would, compiles
every kernel that any size of input can reach.
"""

import itertools
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import Any

import numba
import numpy as np
from numba import types

import numbaops

from ._dispatch import from_compiled
from ._dispatch.convert import in_dtype
from ._dispatch.kinds import ArrayKind
from ._dispatch.records import OPS, Op

_BAR = 30

_BINARY = "add", "subtract", "multiply", "divide", "power", "maximum", "minimum", "logaddexp", "where"
_REDUCTIONS = "max", "min", "argmax", "argmin", "logsumexp", "mean", "squared_norm", "norm", "var", "std"
_POOLED = (1, 2), (2, 4), (3, 4)

_CALLS: dict[str, dict[str, Any]] = {
    **{name: {"b": 0} for name in _BINARY},
    **{name: {"x": 2, "axis": 1} for name in _REDUCTIONS},
    **{name: {"b": 0} for name in ("arctan2", "hypot", "remainder")},
    **{name: {"up": 0} for name in ("swiglu", "geglu")},
    **{f"{name}_pool{k}d": {"x": rank, "kernel_size": 2} for name in ("max", "avg") for k, rank in _POOLED},
    **{f"adaptive_avg_pool{k}d": {"x": rank} for k, rank in _POOLED},
    **{name: {"x": 4, "weight": 4} for name in ("conv2d", "conv_transpose2d")},
    **{name: {"x": 4, "weight": 5} for name in ("conv3d", "conv_transpose3d")},
    **{name: {"x": 3} for name in ("adaptive_max_pool2d", "unfold", "pixel_shuffle", "pixel_unshuffle")},
    **{name: {"x": 4, "rois": 2} for name in ("roi_pool", "ps_roi_pool")},
    **{name: {"x": 4, "rois": 2, "aligned": True} for name in ("roi_align", "ps_roi_align")},
    **{name: {"a": 2, "b": 2} for name in ("box_iou", "squared_distances", "generalized_box_iou_loss")},
    **{name: {"boxes": 2} for name in ("clip_boxes", "boxes_inside", "nms", "batched_nms")},
    **{name: {"x": 2} for name in ("batch_norm", "group_norm", "update_running_stats")},
    **{name: {"kappa": 0} for name in ("vmf_sample", "vmf_log_prob", "vmf_entropy")},
    "accuracy": {"scores": 2},
    "affine_grid": {"theta": 3},
    "anchor_targets": {"anchors": 2, "gt_boxes": 2},
    "angular_loss": {"anchors": 2, "positives": 2},
    "average": {"x": 2, "axis": 1, "weights": 1},
    "base_anchors": {"ratios": (1, 4), "scales": 2},
    "binary_cross_entropy_with_logits": {"ignore_index": -1},
    "box_decode": {"anchors": 2, "deltas": 2},
    "box_encode": {"anchors": 2, "boxes": 2},
    "categorical_entropy": {"logits": 2},
    "categorical_sample": {"logits": 2},
    "clip": {"min": 0, "max": 1},
    "clip_grad_norm": {"grads": 2},
    "conv1d": {"x": 3, "weight": 3},
    "conv_transpose1d": {"x": 2, "weight": 3},
    "cosine_similarity": {"b": 2},
    "crop_masks": {"masks": 3, "boxes": 2},
    "cross_entropy": {"logits": 2, "reduction": "none"},
    "ctc_loss": {"log_probs": 3, "targets": 2},
    "dropout": {"x": 2, "p": 0.5, "shared_axes": 0},
    "embedding": {"table": 2},
    "embedding_bag": {"table": 2, "offsets": 1},
    "fold": {"x": 2},
    "gaussian_kl": {"log_var": 0, "reduction": "none"},
    "gaussian_nll": {"mean": 0, "log_var": 0, "reduction": "none"},
    "gaussian_sample": {"log_var": 0},
    "gemm": {"a": 2, "b": 2, "out": 2},
    "grid_anchors": {"base": 2},
    "grid_sample": {"x": 4, "grid": 4},
    "gru": {"x": 3, "h0": None, "w_ih": 2, "w_hh": 2, "b_ih": 1, "lengths": 1},
    "instance_norm": {"x": 3},
    "kl_div": {"log_probs": 2, "target": 2},
    "l1_loss": {"ignore_nan": True},
    "linear": {"x": 2, "weight": 2, "bias": 1},
    "linear_cross_entropy": {"x": 2, "weight": 2, "bias": None},
    "log_bessel_ive": {"x": 0},
    "lstm": {"x": 3, "h0": None, "c0": None, "w_ih": 2, "w_hh": 2, "lengths": 1},
    "lstm_cell": {"gates": 2, "c": 2},
    "mask_iou": {"a": 3, "b": 3},
    "masks_to_boxes": {"masks": 3},
    "matmul": {"a": 2},
    "mixture_log_softmax": {"logits": 3, "prior_logits": 2},
    "multiclass_nms": {"boxes": 3, "scores": 2},
    "neural_cache_nll": {"logits": 2, "hidden": 2},
    "nll_loss": {"log_probs": 2},
    "paste_masks": {"probs": 3, "boxes": 2},
    "prelu": {"x": 2},
    "prod": {"x": 2, "axis": 1},
    "proposal_targets": {"boxes": 2, "gt_boxes": 2},
    "proposals": {"deltas": 2, "anchors": 2},
    "proxy_nca_loss": {"x": 2, "proxies": 2},
    "resize": {"x": 4, "size": 1},
    "rotary_embedding": {"x": 4},
    "scaled_dot_product_attention": {"query": 2, "key": 2, "value": 2, "attn_mask": 2},
    "sgd_step": {"rows": 1},
    "smooth_l1_loss": {"reduction": "none"},
    "sum": {"x": 2, "axis": 0},
    "sum_to": {"x": 3, "shape": (2, 1)},
    "take_along_axis": {"x": 2, "indices": 2},
    "update_cache": {"cache": 4, "values": 4},
    "weight_norm": {"v": 2},
}
"""A typical call of each op: the rank of an array, or the value of an option.

What is not listed has its default. Without one, an array has rank 1 and an option is 1.
"""

_OTHER_CALLS: dict[str, list[dict[str, Any]]] = {
    "batch_norm": [{"mean": 1, "var": 1}],
    "binary_cross_entropy_with_logits": [{"ignore_index": None, "target": 1.0}],
    "cross_entropy": [{"weight": 1}, {"target": 2.0}],
    "matmul": [{"a": 2, "b": 2}, {"a": 3, "b": 3}, {"a": 4, "b": 4}],
    "nll_loss": [{"weight": 1}],
    "scaled_dot_product_attention": [{"query": 4, "key": 4, "value": 4, "attn_mask": 4}],
}
"""Changes to the typical call that take other kernels. A float is the rank of a target of probabilities."""


def precompile(names: list[str], dtypes: list[str]) -> None:
    """Compile these ops and their backwards, with one process for each thread, and show progress."""
    jobs = list(itertools.product(names, dtypes))
    workers = min(numbaops.get_num_threads(), len(jobs))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        shared = [pool.submit(compile_shared, dtype) for dtype in dtypes]
        for done, job in enumerate(as_completed(pool.submit(compile_op, *job) for job in jobs), 1):
            bar = "#" * (_BAR * done // len(jobs))
            print(
                f"\r[{bar:<{_BAR}}] {done}/{len(jobs)} {job.result():<34}",
                end="",
                file=sys.stderr,
                flush=True,
            )
    for finished in shared:
        finished.result()
    print(file=sys.stderr)


def compile_shared(dtype: str) -> None:
    """Run the kernels that belong to no front: those for layouts other than C order, and the tape's guard."""
    x = np.ones((512, 512), dtype)
    for view in x.T, x[:, 1:]:
        in_dtype(view, x.dtype)
    numbaops.vjp(numbaops.square, x.T)


def compile_op(name: str, dtype: str) -> str:
    record = OPS[getattr(numbaops, name)]
    for given in typical_types(record, np.dtype(dtype)):
        returned = _compile(record.forward, given)
        if record.saving:
            _compile(record.saving, given)
        if record.backward:
            _compile(record.backward, {"grad": _gradient_type(returned), **given})
    return name


def typical_types(record: Op, dtype: Any) -> Iterator[dict[str, Any]]:
    """The Numba types of the typical calls in `dtype`: with their optional arrays, and then without them."""
    function = record.forward
    required = [key for key, parameter in function.parameters.items() if parameter.default is parameter.empty]
    for changes in [{}, *_OTHER_CALLS.get(record.name, [])]:
        call = dict.fromkeys(required, 1) | _CALLS.get(record.name, {}) | changes
        if "dtype" in function.kinds:
            call["dtype"] = dtype
        given = {key: _type(key, function.kinds[key], value, dtype) for key, value in call.items()}
        yield given
        optional = [
            key for key, kind in function.arrays.items() if kind.optional and call.get(key) is not None
        ]
        if optional:
            yield given | dict.fromkeys(optional, types.none)


def _type(key: str, kind: Any, value: Any, dtype: Any) -> Any:
    if value is None:
        return types.none
    if not isinstance(kind, ArrayKind):
        return types.Omitted(value)  # a compile-time constant
    own = "int64" if key == "rows" else dtype if type(value) is float else kind.dtype or dtype
    return numba.typeof(np.empty((1,) * int(value), own))


def _gradient_type(returned: Any) -> Any:
    if isinstance(returned, types.BaseTuple):
        return types.Tuple([_gradient_type(item) for item in returned])
    return returned if isinstance(getattr(returned, "dtype", returned), types.Float) else types.none


def _compile(function: Any, given: dict[str, Any]) -> Any:
    listed = (given.get(key) or types.Omitted(p.default) for key, p in function.parameters.items())
    resolved = from_compiled.resolve(function, *listed)
    assert resolved is not None
    return resolved[0]
