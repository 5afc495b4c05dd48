"""Whole programs under `jit`."""

import math
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from . import bench_language as language
from . import bench_models, bench_resnet, bench_vae, convnets, engines, jitted, models, peers
from .bench_composition import our_mlp
from .bench_models import torch_training
from .calls import asv_suite
from .dialects import Ours
from .lazy import nb
from .models import GPT, MINILM, dense
from .peers import compiled
from .rows import Maker, Row, integers, normal, several, uniform

GROUP = "programs"


def inference(name: str, params: Maker, flops: int, x: Maker, ours: Any, network: peers.Network) -> Row:
    others = peers.inference(network) | engines.inference(network)
    # With random weights, another image changes the result by as little as 1%. So the tolerance is tight.
    return Row(
        name, GROUP, [params, x], jitted.inference(ours), mode="step", flops=flops, rtol=1e-4, **others
    )


def convnet(name: str, parameters: tuple[Maker, int], ours: Any, torchvision_name: str) -> Row:
    images = normal(1, 3, convnets.SIDE, convnets.SIDE)
    network = partial(peers.from_torchvision, torchvision_name)
    return inference(f"{name} forward, batch 1", *parameters, images, ours, network)


def training(name: str, inputs: list[Maker], loss_of: Any, **limit: int) -> Row:
    ours = jitted.training(partial(loss_of, Ours))
    return Row(name, GROUP, inputs, ours, mode="step", **peers.training(loss_of), **limit)


def gradient(name: str, inputs: list[Maker], loss_of: Any, **limit: int) -> Row:
    ours = jitted.gradient(partial(loss_of, Ours))
    return Row(name, GROUP, inputs, ours, mode="step", **peers.gradient(loss_of), **limit)


def under_jit(module: Any, start: str, ours: Any, torch_compile: Any, flops: int) -> Row:
    """Return the module's row of a step that is chained by hand, with `ours` in place of that."""
    (row,) = [row for row in module.ROWS if row.name.startswith(start)]
    sides = {"numbaops": ours, "torch_compile": torch_compile}
    return replace(row, name=f"{row.name}, under jit", group=GROUP, covers=(), flops=flops, **sides)


def language_loss(params: list[Any], ids: Any, target: Any) -> Any:
    h = nb.embedding(ids, params[0])
    for weights in params[2:5], params[5:]:
        h = nb.lstm(h, None, None, *weights)[0]
    return nb.linear_cross_entropy(h, *params[:2], target)


def vae_loss(params: list[Any], x: Any, seed: int, step: int) -> Any:
    layers = bench_vae.paired(params)
    encoded = nb.relu(nb.linear(x, *layers[0]))
    mean, log_var = nb.linear(encoded, *layers[1]), nb.linear(encoded, *layers[2])
    code = nb.gaussian_sample(mean, log_var, seed, step)
    logits = nb.linear(nb.relu(nb.linear(code, *layers[3])), *layers[4])
    nll = nb.binary_cross_entropy_with_logits(logits, x, reduction="sum")
    return nll + nb.gaussian_kl(mean, log_var, reduction="sum")


def dense_step_flops(batch: int, shapes: Any) -> int:
    """Count three products for each weight, less the gradient of the first layer's input."""
    sizes = [math.prod(shape) for shape in shapes if len(shape) == 2]
    return 2 * batch * (3 * sum(sizes) - sizes[0])


RESNET_18 = convnets.resnet_parameters((2, 2, 2, 2), has_bottlenecks=False)
RESNET_50 = convnets.resnet_parameters((3, 4, 6, 3), has_bottlenecks=True)
STEM_FLOPS = 2 * 64 * 3 * 7**2 * 112**2

SMALL = [
    training(
        "policy step 4-64-64-2, batch 32",
        [
            several(*(dense(n, m) for n, m in pairwise((4, 64, 64, 2)))),
            normal(32, 4),
            integers(32, high=2),
            uniform(32),
        ],
        models.policy_loss,
    ),
    gradient(
        "gated cell's gradient, width 32, 50 steps, batch 16",
        [several(*[dense(32, 32)] * 4), normal(50, 16, 32), normal(16, 32)],
        models.cell_loss,
    ),
    gradient(
        "focal loss and its gradient, 2^20",
        [normal(2**20, scale=2.0), lambda rng: (rng.random(2**20) < 0.1).astype(np.float32)],
        models.focal_loss,
        bytes=12 * 2**20,
    ),
]
ROWS = [
    inference(
        "MiniLM-L6 forward, (8,128) tokens",
        MINILM.parameters(),
        MINILM.flops(is_causal=False),
        integers(MINILM.batch, MINILM.tokens, high=MINILM.words),
        partial(models.minilm, Ours),
        partial(peers.from_dialect, models.minilm),
    ),
    convnet("ResNet-18", RESNET_18, convnets.resnet, "resnet18"),
    convnet("ResNet-50", RESNET_50, convnets.resnet, "resnet50"),
    convnet("MobileNetV2", convnets.mobilenet_parameters(), convnets.mobilenet, "mobilenet_v2"),
    training(
        "GPT step, 4 layers of 256, (4,256) tokens",
        [GPT.parameters(dense(GPT.width, GPT.words)), *[integers(GPT.batch, GPT.tokens, high=GPT.words)] * 2],
        models.gpt_loss,
        flops=3 * (GPT.flops(is_causal=True) + 2 * GPT.batch * GPT.tokens * GPT.width * GPT.words),
    ),
    *SMALL,
    under_jit(
        bench_models,
        "MLP step",
        jitted.training(our_mlp),
        torch_training(compiled(bench_models.torch_mlp)),
        dense_step_flops(128, bench_models.MLP_SHAPES),
    ),
    under_jit(
        language,
        "language-model step",
        jitted.training(language_loss),
        # `torch.compile` leaves an LSTM to the eager kernel.
        torch_training(partial(language.torch_model, output_loss=compiled(language.torch_output_loss))),
        6 * language.STEPS * language.BATCH * language.WIDTH * (16 * language.WIDTH + language.WORDS),
    ),
    under_jit(
        bench_vae,
        "VAE step",
        jitted.training(vae_loss, takes_step=True),
        torch_training(compiled(bench_vae.torch_vae)),
        dense_step_flops(bench_vae.BATCH, bench_vae.SHAPES),
    ),
    under_jit(
        bench_resnet,
        "ResNet-18 training",
        jitted.resnet_training,
        partial(bench_resnet.torch_training, loss_of=compiled(bench_resnet.torch_loss)),
        8 * (3 * RESNET_18[1] - STEM_FLOPS),
    ),
]
Suite = asv_suite(SMALL)  # asv starts a process for each row, in which a large program is traced again
