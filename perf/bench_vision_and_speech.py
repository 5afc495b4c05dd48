"""Volumes, signals, patches, and the activations and losses of vision and speech."""

from typing import Any

import numpy as np

from .calls import asv_suite
from .lazy import F, jax, jnp, nb, optax, torch, tv
from .rows import Maker, Row, extra, normal, op, uniform
from .scenes import boxes

GROUP = "more ops"


def torch_gru(x: Any, h0: Any, *weights: Any) -> Any:
    """The call that `torch.nn.GRU` makes."""
    output, h = torch.gru(x, h0[None], weights, True, 1, 0.0, True, False, False)
    return output, h[0]


def jax_gru(x: Any, h0: Any, w_ih: Any, w_hh: Any, b_ih: Any, b_hh: Any) -> Any:
    def step(h: Any, projected: Any) -> Any:
        a, b = jnp.split(projected, 3, 1), jnp.split(h @ w_hh.T + b_hh, 3, 1)
        r, z = jax.nn.sigmoid(a[0] + b[0]), jax.nn.sigmoid(a[1] + b[1])
        return ((1 - z) * jnp.tanh(a[2] + r * b[2]) + z * h,) * 2

    return jax.lax.scan(step, h0, x @ w_ih.T + b_ih)[::-1]


def filled(value: int) -> Maker:
    return lambda rng: np.full(16, value)


def our_ctc(logits: Any, *rest: Any) -> Any:
    return nb.ctc_loss(nb.log_softmax(logits), *rest, reduction="none")


def jax_ctc(logits: Any, targets: Any, *_: Any) -> Any:
    logits = logits.swapaxes(0, 1)
    return optax.ctc_loss(logits, jnp.zeros(logits.shape[:2]), targets, jnp.zeros(targets.shape))


def in_torch(name: str, *args: Any, **options: Any) -> Any:
    return lambda *inputs: getattr(F, name)(*inputs, *args, **options)


def alike(name: str, *inputs: Maker, **options: Any) -> Row:
    """A row of "extra" for an op whose arguments are PyTorch's."""
    return extra(name, *inputs, torch=in_torch(name, **options), **options)


IMAGES, SIGNALS, VOLUMES, FLAT = (
    normal(8, 64, 56, 56),
    normal(16, 128, 1000),
    normal(2, 16, 32, 32, 32),
    normal(2**20),
)

ROWS = [
    Row(
        "conv3d 32→32 3³ at 32³",
        GROUP,
        [normal(1, 32, 32, 32, 32), normal(32, 32, 3, 3, 3, scale=0.03), normal(32)],
        op("conv3d", 1, 1),
        torch=in_torch("conv3d", 1, 1),
        jax=lambda x, w, b: jax.lax.conv(x, w, (1, 1, 1), "SAME") + b[:, None, None, None],
        flops=3 * 2 * 32**5 * 27,
    ),
    Row(
        "gru (70,20,256,512)",
        GROUP,
        [normal(70, 20, 256), normal(20, 512), *(normal(1536, n, scale=n**-0.5) for n in (256, 512))]
        + [normal(1536, scale=0.1)] * 2,
        op("gru"),
        torch=torch_gru,
        jax=jax_gru,
        flops=3 * 2 * 70 * 20 * 1536 * (256 + 512),
    ),
    Row(  # PyTorch's gradient is right only behind `log_softmax`, and Optax's loss includes it
        "log_softmax and ctc_loss (400,16,40), 60 labels",
        GROUP,
        [normal(400, 16, 40), lambda rng: rng.integers(1, 40, (16, 60)), filled(400), filled(60)],
        our_ctc,
        torch=lambda x, *rest: F.ctc_loss(x.log_softmax(2), *rest, reduction="none"),
        jax=jax_ctc,
        covers=["ctc_loss"],
    ),
    Row(
        "resize bicubic, antialiased, (8,3,512,512) to 224",
        GROUP,
        [normal(8, 3, 512, 512)],
        op("resize", 224, "bicubic", antialias=True),
        torch=lambda x: F.interpolate(x, 224, mode="bicubic", antialias=True),
        jax=lambda x: jax.image.resize(x, (8, 3, 224, 224), "cubic"),
        bytes=8 * 24 * (512**2 + 224**2),
    ),
    Row(
        "max_pool3d 2 (2,16,32,32,32)", GROUP, [VOLUMES], op("max_pool3d", 2), torch=in_torch("max_pool3d", 2)
    ),
    Row("unfold 3×3 (8,64,56,56)", GROUP, [IMAGES], op("unfold", 3, 1, 1), torch=in_torch("unfold", 3, 1, 1)),
    Row("instance_norm (8,64,56,56)", GROUP, [IMAGES], op("instance_norm"), torch=in_torch("instance_norm")),
    Row(
        "hardswish 2^20",
        GROUP,
        [FLAT],
        op("hardswish"),
        torch=in_torch("hardswish"),
        jax=lambda x: jax.nn.hard_swish(x),
    ),
    Row(
        "sigmoid_focal_loss 2^20",
        GROUP,
        [FLAT, lambda rng: rng.integers(0, 2, 2**20).astype(np.float32)],
        op("sigmoid_focal_loss"),
        torch=lambda *x: tv.sigmoid_focal_loss(*x),
        jax=lambda *x: optax.sigmoid_focal_loss(*x, alpha=0.25),
        wrt=[0],
    ),
    alike("conv_transpose1d", SIGNALS, normal(128, 64, 4), stride=2),
    alike("conv_transpose3d", normal(2, 32, 16, 16, 16), normal(32, 16, 2, 2, 2), stride=2),
    *(alike(name, SIGNALS, kernel_size=2) for name in ("max_pool1d", "avg_pool1d")),
    alike("avg_pool3d", VOLUMES, kernel_size=2),
    alike("adaptive_avg_pool1d", SIGNALS, output_size=100),
    alike("adaptive_avg_pool3d", VOLUMES, output_size=7),
    alike("adaptive_max_pool2d", IMAGES, output_size=7),
    alike("fold", normal(8, 144, 3136), output_size=56, kernel_size=3, padding=1),
    *(
        extra(name, IMAGES, factor=2, torch=in_torch(name, 2))
        for name in ("pixel_shuffle", "pixel_unshuffle")
    ),
    *(alike(name, FLAT) for name in ("relu6", "hardsigmoid", "mish")),
    alike("prelu", IMAGES, uniform(64)),
    alike("kl_div", normal(1024, 1024), uniform(1024, 1024, low=0.01), reduction="batchmean"),
    alike("huber_loss", FLAT, FLAT),
    extra("cosine_similarity", normal(2048, 512), normal(2048, 512), torch=in_torch("cosine_similarity")),
    extra("gumbel_softmax", normal(1024, 1024), seed=0, torch=in_torch("gumbel_softmax"), rtol=None),
    extra(
        "generalized_box_iou_loss",
        boxes(10**5),
        boxes(10**5),
        torch=lambda *x: tv.generalized_box_iou_loss(*x),
    ),
]
Suite = asv_suite(ROWS)
