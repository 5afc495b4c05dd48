"""ResNet-18, as `examples/resnet_model.py` builds it. No library folds batch norm into the filters."""

import importlib
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .calls import Call, asv_suite, full_beside, jax_step
from .lazy import F, jax, jnp, optax, torch
from .rows import Row, integers, normal, several, uniform

LEARNING_RATE, MOMENTUM = 0.01, 0.9
NORM_ARRAYS = "weight", "bias", "running_mean", "running_var"


def convolutions() -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """Yield the name of each convolution, that of its batch norm, and the shape of its filters."""
    yield "conv1", "bn1", (64, 3, 7, 7)
    for block in range(8):
        name, width = f"layer{block // 2 + 1}.{block % 2}", 64 << block // 2
        inputs = width // 2 if block in (2, 4, 6) else width
        yield f"{name}.conv1", f"{name}.bn1", (width, inputs, 3, 3)
        yield f"{name}.conv2", f"{name}.bn2", (width, width, 3, 3)
        if inputs != width:
            yield f"{name}.downsample.0", f"{name}.downsample.1", (width, inputs, 1, 1)


MAKERS = {"fc.weight": normal(1000, 512, scale=0.02), "fc.bias": normal(1000, scale=0.02)}
for _conv, _norm, _shape in convolutions():
    MAKERS[f"{_conv}.weight"] = normal(*_shape, scale=math.prod(_shape[1:]) ** -0.5)
    for _name, _low in zip(NORM_ARRAYS, (0.5, -0.5, -0.5, 0.5)):
        MAKERS[f"{_norm}.{_name}"] = uniform(_shape[0], low=_low, high=_low + 1)
TRAINED = [name for name in MAKERS if "running" not in name]


def our_model(arrays: list[np.ndarray]) -> tuple[Any, dict[str, np.ndarray]]:
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    return importlib.import_module("resnet_model"), dict(zip(MAKERS, arrays))


def our_inference(arrays: list[np.ndarray], images: np.ndarray) -> Call:
    model, state = our_model(arrays)
    return lambda: model.predict(state, images)


def our_training(arrays: list[np.ndarray], images: np.ndarray, labels: np.ndarray) -> Call:
    model, state = our_model(arrays)
    params, velocity = (
        [state[name] for name in TRAINED],
        {name: full_beside(state[name]) for name in TRAINED},
    )
    return lambda: (params, model.train_step(state, velocity, images, labels, LEARNING_RATE, MOMENTUM))


def torch_model(arrays: list[Any], images: Any) -> tuple[Any, Any]:
    """Return the network and the images with their channels last, as PyTorch advises on a CPU."""
    model = importlib.import_module("torchvision.models").resnet18()
    model.load_state_dict(dict(zip(MAKERS, arrays)))
    return model.to(memory_format=torch.channels_last), images.to(memory_format=torch.channels_last)


def torch_inference(arrays: list[Any], images: Any) -> Call:
    model, images = torch_model(arrays, images)
    model.eval()
    return torch.inference_mode()(lambda: model(images))


def torch_loss(model: Any, images: Any, labels: Any) -> Any:
    return F.cross_entropy(model(images), labels)


def torch_training(arrays: list[Any], images: Any, labels: Any, loss_of: Any = torch_loss) -> Call:
    model, images = torch_model(arrays, images)
    params = [model.get_parameter(name) for name in TRAINED]
    optimizer = torch.optim.SGD(params, LEARNING_RATE, MOMENTUM, fused=True)

    def step() -> Any:
        optimizer.zero_grad()
        loss = loss_of(model, images, labels)
        loss.backward()
        optimizer.step()
        return params, loss

    return step


def jax_logits(state: dict[str, Any], x: Any) -> Any:
    """Normalise by the batch's statistics where `state` has no running ones."""

    def conv_norm(conv: str, norm: str, x: Any, stride: int) -> Any:
        filters = state[f"{conv}.weight"]
        padding = [(filters.shape[-1] // 2,) * 2] * 2
        z = jax.lax.conv_general_dilated(
            x, filters, (stride,) * 2, padding, dimension_numbers=("NHWC", "OIHW", "NHWC")
        )
        gain, bias, mean, var = (state.get(f"{norm}.{name}") for name in NORM_ARRAYS)
        if mean is None:
            mean, var = z.mean((0, 1, 2)), z.var((0, 1, 2))
        return (z - mean) * (gain * jax.lax.rsqrt(var + 1e-5)) + bias

    x = jax.nn.relu(conv_norm("conv1", "bn1", x, 2))
    x = jax.lax.reduce_window(
        x, -np.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)]
    )
    for name in (f"layer{stage}.{i}" for stage in (1, 2, 3, 4) for i in (0, 1)):
        stride = 2 if f"{name}.downsample.0.weight" in state else 1
        h = jax.nn.relu(conv_norm(f"{name}.conv1", f"{name}.bn1", x, stride))
        shortcut = conv_norm(f"{name}.downsample.0", f"{name}.downsample.1", x, 2) if stride > 1 else x
        x = jax.nn.relu(conv_norm(f"{name}.conv2", f"{name}.bn2", h, 1) + shortcut)
    return x.mean((1, 2)) @ state["fc.weight"].T + state["fc.bias"]


def jax_inference(arrays: list[Any], images: Any) -> Call:
    predict, state, images = jax.jit(jax_logits), dict(zip(MAKERS, arrays)), jnp.moveaxis(images, 1, -1)
    return lambda: predict(state, images).block_until_ready()


def jax_training(arrays: list[Any], images: Any, labels: Any) -> Call:
    optimizer = optax.sgd(LEARNING_RATE, MOMENTUM)
    params = [array for name, array in zip(MAKERS, arrays) if name in TRAINED]

    def loss_of(params: list[Any], images: Any, labels: Any) -> Any:
        logits = jax_logits(dict(zip(TRAINED, params)), images)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def update(state: Any, *batch: Any) -> Any:
        loss, grads = jax.value_and_grad(loss_of)(state[0], *batch)
        updates, velocity = optimizer.update(grads, state[1])
        return (optax.apply_updates(state[0], updates), velocity), loss

    return jax_step(update, (params, optimizer.init(params)), jnp.moveaxis(images, 1, -1), labels)


ROWS = [
    Row(
        "ResNet-18 inference, batch 1",
        "vision",
        [several(*MAKERS.values()), normal(1, 3, 224, 224)],
        our_inference,
        torch=torch_inference,
        jax=jax_inference,
        mode="step",
    ),
    Row(
        "ResNet-18 training step, batch 8",
        "vision",
        [several(*MAKERS.values()), normal(8, 3, 224, 224), integers(8, high=1000)],
        our_training,
        torch=torch_training,
        jax=jax_training,
        mode="step",
        covers=["update_running_stats"],
    ),
]
Suite = asv_suite(ROWS)
