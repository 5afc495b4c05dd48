"""ONNX Runtime and OpenVINO, on the ONNX file that PyTorch exports. Neither sends telemetry from here."""

import os
import sys
import zlib
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from .calls import Call, in_new_process, leaves, map_arrays
from .lazy import torch
from .peers import CACHE, Network
from .rows import Spelling


def inference(network: Network) -> dict[str, Spelling]:
    """Return the set-ups of a forward pass, by library."""
    return {"onnxruntime": partial(_onnxruntime, network), "openvino": partial(_openvino, network)}


def _threads() -> int:
    """The runner's count, or 0 to let the engine choose."""
    return int(os.environ.get("OMP_NUM_THREADS", 0))


def _onnxruntime(network: Network, params: Any, x: np.ndarray) -> Call:
    path = _exported(network, params, x)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _threads()
    # Its threads spin within a call, as by default, but not on through the next library's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return partial(session.run, None, {session.get_inputs()[0].name: x})


def _openvino(network: Network, params: Any, x: np.ndarray) -> Call:
    path = _exported(network, params, x)
    sys.modules["openvino_telemetry"] = None  # without this package, OpenVINO reports nothing
    import openvino

    options = {
        "INFERENCE_PRECISION_HINT": "f32",  # the default is bfloat16 where the processor has it
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": _threads(),
        "ENABLE_HYPER_THREADING": True,  # or it may take fewer threads than the others
    }
    request = openvino.Core().compile_model(path, "CPU", options).create_infer_request()
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)[0]


def _exported(network: Network, params: Any, x: np.ndarray) -> Path:
    """The file is named after all that it depends on. Another process writes it, to keep PyTorch out."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sources = [Path(__file__).with_name(name).read_bytes() for name in ("models.py", "dialects.py")]
    checksum = 0
    for part in metadata.version("torch").encode(), *sources, *leaves(params), x:
        checksum = zlib.crc32(part, checksum)
    path = CACHE / f"{checksum:08x}.onnx"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        in_new_process(_export, network, params, x, draft)
        draft.replace(path)
    return path


def _export(network: Network, params: Any, x: np.ndarray, path: Path) -> None:
    model, example = network(map_arrays(params, torch.from_numpy)), torch.from_numpy(x)
    with torch.no_grad():
        model(example)  # resolves the lazy imports
        torch.onnx.export(model, (example,), path, external_data=False, verbose=False)
