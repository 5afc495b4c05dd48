"""A pretrained model's files, by its name on Hugging Face or from a folder. Each fault is one line."""

import json
from pathlib import Path

import ml_dtypes  # noqa: F401  (gives NumPy the bfloat16 that most checkpoints hold)
import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HFValidationError
from safetensors import safe_open
from tokenizers import Tokenizer


def one_line(error):
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def fetch(model, name):
    """The path of one file. A download shows its progress."""
    if Path(model).is_dir():
        if not (Path(model) / name).is_file():
            raise SystemExit(f"cannot find {name} in the folder {model}")
        return str(Path(model) / name)
    if Path(model).is_file():
        raise SystemExit(f"{model} is a file, but a model is a folder")
    try:
        return hf_hub_download(str(model), name)
    except HFValidationError:
        raise SystemExit(f"there is no folder {model}") from None
    except Exception as error:  # the hub's, its HTTP client's and the file system's share no base class
        found = one_line(error)
        raise SystemExit(f"{model} is not a folder, and its {name} cannot be fetched: {found}") from None


def opened(model, name, read):
    path = fetch(model, name)
    try:
        return read(path)
    except Exception as error:  # tokenizers raises this very class
        raise SystemExit(f"cannot read {name} of {model}: {one_line(error)}") from None


def read_json(model, name):
    return opened(model, name, lambda path: dict(json.loads(Path(path).read_bytes())))


def optional_json(model, name):
    try:
        fetch(model, name)
    except SystemExit:
        return {}
    return read_json(model, name)


def check_text(*arguments):
    if any(text != text.encode(errors="replace").decode() for text in arguments):
        raise SystemExit("an argument holds bytes that are not text in this terminal's encoding")


def checked_ids(ids, vocabulary):
    if max(ids, default=0) >= vocabulary:
        raise SystemExit(f"the tokenizer gives the token {max(ids)}, but the model has only {vocabulary}")
    return ids


def read_tokenizer(model):
    tokenizer = opened(model, "tokenizer.json", Tokenizer.from_file)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class Config(dict):
    """The settings of a model whose ``model_type`` is one of `families`."""

    def __init__(self, model, families):
        super().__init__(read_json(model, "config.json"))
        self.model = model
        self.require("model_type", None, *families)

    def __missing__(self, key):
        raise SystemExit(f"config.json of {self.model} has no {key}")

    def require(self, key, default, *supported):
        """The setting `key`, if it is one of the `supported` values."""
        if (found := self.get(key, default)) not in supported:
            choices = " or ".join(map(repr, supported))
            raise SystemExit(f"{self.model} has the {key} {found!r}, but this example runs only {choices}")
        return found


class Checkpoint:
    """The tensors in one safetensors file or in several, named without the `prefix` that some have."""

    def __init__(self, model, prefix=""):
        self.model = model
        try:
            fetch(model, "model.safetensors")
            files = ["model.safetensors"]
        except SystemExit as missing:
            try:
                files = set(read_json(model, "model.safetensors.index.json")["weight_map"].values())
            except SystemExit:
                raise missing from None
        self.places = {}
        for file in files:
            path, keys = opened(model, file, lambda path: (path, safe_open(path, "numpy").keys()))
            self.places |= {key.removeprefix(prefix): (path, key) for key in keys}

    def __contains__(self, name):
        return name in self.places

    def __getitem__(self, name):
        """The file is mapped for one tensor at a time, so that it never stays in memory."""
        if name not in self:
            raise SystemExit(f"the weights of {self.model} have no tensor {name}")
        path, key = self.places[name]
        with safe_open(path, "numpy") as file:
            return file.get_tensor(key)

    def vector(self, name):
        """A bias or a gain in float32, or None if there is none."""
        return self[name].astype(np.float32) if name in self else None
