"""Training steps on the tape, and our ops inside PyTorch's autograd."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from . import bench_resnet as resnet
from .bench_models import MLP_SHAPES, jax_mlp, jax_training, torch_mlp, torch_training
from .bench_optimizers import ADAMW, LEARNING_RATE
from .calls import Call, asv_suite
from .lazy import F, nb, torch
from .rows import Row, integers, normal, several


def our_training(loss_of: Callable[..., Any]) -> Callable[..., Call]:
    """Return the same as `torch_training`, on the tape."""

    def setup(params: list[np.ndarray], *batch: np.ndarray) -> Call:
        m, v = ([np.zeros_like(param) for param in params] for _ in range(2))
        differentiated, steps = nb.value_and_grad(loss_of), count(1)

        def step() -> Any:
            loss, grads = differentiated(params, *batch)
            nb.adam_step(params, grads, m, v, next(steps), LEARNING_RATE, **ADAMW)
            return params, loss

        return step

    return setup


def our_mlp(params: list[Any], x: np.ndarray, target: np.ndarray) -> Any:
    w1, b1, w2, b2, w3, b3 = params
    hidden = nb.relu(nb.linear(nb.relu(nb.linear(x, w1, b1)), w2, b2))
    return nb.cross_entropy(nb.linear(hidden, w3, b3), target)


def resnet_loss(params: dict[str, Any], state: dict[str, np.ndarray], images: Any, labels: Any) -> Any:
    """Run ResNet-18 in training, which updates the running statistics in `state`."""

    def conv_norm(conv: str, norm: str, x: Any, stride: int) -> Any:
        filters = params[f"{conv}.weight"]
        z = nb.conv2d(x, filters, None, stride, filters.shape[-1] // 2)
        y, saved = nb.batch_norm_forward(z, params[f"{norm}.weight"], params[f"{norm}.bias"])
        nb.update_running_stats(state[f"{norm}.running_mean"], state[f"{norm}.running_var"], z, saved=saved)
        return y

    x = nb.relu(nb.max_pool2d(conv_norm("conv1", "bn1", images, 2), 3, 2, 1))
    for name in (f"layer{stage}.{i}" for stage in (1, 2, 3, 4) for i in (0, 1)):
        stride = 2 if f"{name}.downsample.0.weight" in params else 1
        h = nb.relu(conv_norm(f"{name}.conv1", f"{name}.bn1", x, stride))
        shortcut = conv_norm(f"{name}.downsample.0", f"{name}.downsample.1", x, 2) if stride > 1 else x
        x = nb.relu(conv_norm(f"{name}.conv2", f"{name}.bn2", h, 1) + shortcut)
    return nb.cross_entropy(nb.linear(nb.mean(x, (2, 3)), params["fc.weight"], params["fc.bias"]), labels)


def our_resnet(arrays: list[np.ndarray], images: np.ndarray, labels: np.ndarray) -> Call:
    state = dict(zip(resnet.MAKERS, arrays))
    params = {name: state[name] for name in resnet.TRAINED}
    trained, velocity = list(params.values()), [np.zeros_like(param) for param in params.values()]

    def step() -> Any:
        loss, grads = nb.value_and_grad(resnet_loss)(params, state, images, labels)
        nb.sgd_step(trained, list(grads.values()), velocity, resnet.LEARNING_RATE, resnet.MOMENTUM)
        return trained, loss

    return step


def in_autograd(name: str, library: Any, *options: Any) -> Callable[..., Call]:
    """Return the set-up of a forward and backward of `library`'s function, on tensors."""

    def setup(*inputs: Any) -> Call:
        x, *others = map(torch.as_tensor, inputs)
        function = getattr(library, name)
        shape = function(x.requires_grad_(), *others, *options).shape
        upstream = torch.as_tensor(np.random.default_rng(1).standard_normal(shape, np.float32))

        def step() -> Any:
            y = function(x, *others, *options)
            return y.detach(), torch.autograd.grad(y, x, upstream)

        return step

    return setup


ROWS = [
    Row(
        "MLP step with value_and_grad",
        "composition",
        [
            several(*(normal(*shape, scale=0.04) for shape in MLP_SHAPES)),
            normal(128, 784),
            integers(128, high=10),
        ],
        our_training(our_mlp),
        torch=torch_training(torch_mlp),
        jax=jax_training(jax_mlp),
        mode="step",
    ),
    Row(
        "ResNet-18 training step with value_and_grad",
        "composition",
        [several(*resnet.MAKERS.values()), normal(8, 3, 224, 224), integers(8, high=1000)],
        our_resnet,
        torch=resnet.torch_training,
        jax=resnet.jax_training,
        mode="step",
    ),
    *(
        Row(
            f"{name} (700,10000) on tensors, in autograd",
            "composition",
            [normal(700, 10000), *targets],
            in_autograd(name, nb, *options),
            torch=in_autograd(name, F, *options),
            mode="step",
        )
        for name, targets, options in [
            ("softmax", [], [1]),
            ("cross_entropy", [integers(700, high=10000)], []),
        ]
    ),
]
Suite = asv_suite(ROWS)
