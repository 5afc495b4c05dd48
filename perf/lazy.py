"""Stand-ins for the libraries, so that a process imports only the one that it times."""

import importlib
from typing import Any


class _Lazy:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(importlib.import_module(self._module), name)
        setattr(self, name, value)  # later look-ups cost what a module's do
        return value


nb = _Lazy("numbaops")
torch = _Lazy("torch")
F = _Lazy("torch.nn.functional")
tv = _Lazy("torchvision.ops")
jax = _Lazy("jax")
jnp = _Lazy("jax.numpy")
optax = _Lazy("optax")
special = _Lazy("scipy.special")
stats = _Lazy("scipy.stats")
