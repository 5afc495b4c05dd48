"""Our side of the whole programs: set-ups that put a model under `jit`."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from . import bench_resnet as resnet
from .bench_composition import resnet_loss
from .bench_optimizers import ADAMW, LEARNING_RATE
from .calls import map_arrays, prepare
from .lazy import nb
from .rows import all_rows

Model = Callable[..., Any]


@dataclass
class JitCall:
    """The call to time. A training step gives its parameters beside its loss, to have them compared."""

    function: Any
    arguments: Callable[[], tuple[Any, ...]]
    """Gives the next call's arguments."""
    params: Any = None

    def __call__(self) -> Any:
        return self.params, self.function(*self.arguments())


def program(text: str) -> tuple[Any, tuple[Any, ...]]:
    """Return the jitted function and its arguments, for the one program whose name holds `text`."""
    names = [name for name, row in all_rows().items() if row.group == "programs" and text in name]
    if len(names) != 1:
        raise ValueError(f"{text!r} must be in the name of one program, but it is in {names}")
    call = prepare(all_rows()[names[0]], "numbaops")
    assert isinstance(call, JitCall)
    return call.function, call.arguments()


def inference(model: Model) -> Callable[..., JitCall]:
    """Return the set-up of ``model(params, x)``, with the parameters frozen."""

    def setup(params: Any, x: np.ndarray) -> JitCall:
        def predict(x: Any) -> Any:
            return model(params, x)

        return JitCall(nb.jit(predict, freeze=True), lambda: (x,))

    return setup


def gradient(loss_of: Model) -> Callable[..., JitCall]:
    """Return the set-up of a loss and its gradient for the first argument."""
    return lambda *inputs: JitCall(nb.jit(nb.value_and_grad(loss_of)), lambda: inputs)


def training(loss_of: Model, takes_step: bool = False) -> Callable[..., JitCall]:
    """Return the set-up of an AdamW step on ``loss_of(params, *batch)``, which may also take its number."""

    def train(params: Any, m: Any, v: Any, step: int, *batch: Any) -> Any:
        loss, grads = nb.value_and_grad(loss_of)(params, *batch, *[step] * takes_step)
        nb.adam_step(params, grads, m, v, step, LEARNING_RATE, **ADAMW)
        return loss

    def setup(params: Any, *batch: Any) -> JitCall:
        m, v, steps = map_arrays(params, np.zeros_like), map_arrays(params, np.zeros_like), count(1)
        return JitCall(nb.jit(train), lambda: (params, m, v, next(steps), *batch), params)

    return setup


def resnet_training(arrays: list[np.ndarray], images: np.ndarray, labels: np.ndarray) -> JitCall:
    def train(params: Any, statistics: Any, velocity: Any, images: Any, labels: Any) -> Any:
        loss, grads = nb.value_and_grad(resnet_loss)(params, statistics, images, labels)
        nb.sgd_step(params, grads, velocity, resnet.LEARNING_RATE, resnet.MOMENTUM)
        return loss

    statistics = dict(zip(resnet.MAKERS, arrays))
    params = {name: statistics.pop(name) for name in resnet.TRAINED}
    velocity = {name: np.zeros_like(param) for name, param in params.items()}
    arguments = params, statistics, velocity, images, labels
    return JitCall(nb.jit(train), lambda: arguments, list(params.values()))
