"""PyTorch's and JAX's side of the whole programs. Each public function gives a row's peers, by library."""

import importlib
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from .bench_models import jax_training, torch_training
from .calls import Call, leaves
from .dialects import Jax, Torch
from .lazy import jax, torch
from .rows import Spelling

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "numbaops-bench"
"""What the peers take minutes to compile or export. It may be deleted."""

Network = Callable[[Any], Any]
"""Makes a `torch.nn.Module` of nested lists of tensors."""


def compiled(function: Callable[..., Any], freeze: bool = False) -> Callable[..., Any]:
    """Return `function` under `torch.compile`, as one graph. PyTorch is imported at its first call."""
    optimized = None

    def call(*args: Any) -> Any:
        nonlocal optimized
        if optimized is None:
            function(*args)  # Dynamo cannot trace the first use of a lazy import
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(CACHE / "inductor")
            importlib.import_module("torch._inductor.config").freezing = freeze
            torch.compiler.reset()
            optimized = torch.compile(function, fullgraph=True, dynamic=False)
        return optimized(*args)

    return call


def training(loss_of: Callable[..., Any]) -> dict[str, Spelling]:
    """An AdamW step on ``loss_of(dialect, params, *batch)``."""
    in_torch = partial(loss_of, Torch)
    return {
        "torch": torch_training(in_torch),
        "torch_compile": torch_training(compiled(in_torch)),
        "jax": jax_training(partial(loss_of, Jax)),
    }


def gradient(loss_of: Callable[..., Any]) -> dict[str, Spelling]:
    """``loss_of(dialect, first, *others)``, and its gradient for `first`."""
    in_torch = partial(loss_of, Torch)
    return {
        "torch": partial(torch_gradient, in_torch),
        "torch_compile": partial(torch_gradient, compiled(in_torch)),
        "jax": partial(_jax_gradient, partial(loss_of, Jax)),
    }


def inference(network: Network) -> dict[str, Spelling]:
    """A forward pass of the network."""
    return {
        "torch": partial(_torch_inference, network, False),
        "torch_compile": partial(_torch_inference, network, True),
    }


def from_torchvision(name: str, params: Any) -> Any:
    """With the name of one of torchvision's models, a `Network`."""
    model = importlib.import_module("torchvision.models").get_model(name, weights=None)
    names = [key for key in model.state_dict() if not key.endswith("num_batches_tracked")]
    model.load_state_dict(dict(zip(names, leaves(params), strict=True)))
    return model.eval()


def from_dialect(model: Callable[..., Any], params: Any) -> Any:
    """With ``model(dialect, params, x)``, a `Network`. Only a module's parameters are frozen or exported."""

    def registered(tree: Any) -> Any:
        if isinstance(tree, list):
            return torch.nn.ParameterList(map(registered, tree))
        return torch.nn.Parameter(tree)

    class Module(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.params = registered(params)

        def forward(self, x: Any) -> Any:
            return model(Torch, self.params, x)

    return Module().eval()


def _torch_inference(network: Network, compiles: bool, params: Any, x: Any) -> Call:
    model = network(params)
    if x.ndim == 4:
        if not compiles:  # fold batch norm into the filters, as freezing does
            model = importlib.import_module("torch.fx.experimental.optimization").fuse(model)
        model, x = model.to(memory_format=torch.channels_last), x.to(memory_format=torch.channels_last)
    if compiles:
        return torch.no_grad()(partial(compiled(model, freeze=True), x))
    return torch.inference_mode()(partial(model, x))


def torch_gradient(loss_of: Callable[..., Any], *inputs: Any) -> Call:
    sources = [x.requires_grad_() for x in leaves(inputs[0])]

    def call() -> Any:
        loss = loss_of(*inputs)
        return loss, torch.autograd.grad(loss, sources)

    return call


def _jax_gradient(loss_of: Callable[..., Any], *inputs: Any) -> Call:
    jitted = jax.jit(jax.value_and_grad(loss_of))
    return lambda: jax.block_until_ready(jitted(*inputs))
