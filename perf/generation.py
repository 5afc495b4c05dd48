"""Time a model with the shapes of SmolLM2-135M against llama.cpp, in each format of weights.

Both get random weights, which cost what real ones do. Ours is the code of ``examples/decoder.py``.
"""

import argparse
import json
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from . import publish, report
from .bench_growth import resident_bytes
from .calls import in_new_process
from .lazy import nb

EXAMPLES = Path(__file__).parents[1] / "examples"
WIDTH, HIDDEN, LAYERS, HEADS, KEY_HEADS, VOCABULARY = 576, 1536, 30, 9, 3, 49152
PROMPT, NEW_TOKENS, BATCH = 512, 128, 8
GGUF_TYPES = {"float32": "F32", "float16": "F16", "bfloat16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}
TASKS = f"Prefill of {PROMPT}", "Decoding", f"Decoding at batch {BATCH}"

_KEYS = WIDTH // HEADS * KEY_HEADS
TENSORS = {
    "embed_tokens": ("token_embd", VOCABULARY, WIDTH),
    "norm": ("output_norm", WIDTH),
    **{
        f"layers.{i}.{name}": (f"blk.{i}.{theirs}", *shape)
        for i in range(LAYERS)
        for name, theirs, *shape in [
            ("input_layernorm", "attn_norm", WIDTH),
            ("self_attn.q_proj", "attn_q", WIDTH, WIDTH),
            ("self_attn.k_proj", "attn_k", _KEYS, WIDTH),
            ("self_attn.v_proj", "attn_v", _KEYS, WIDTH),
            ("self_attn.o_proj", "attn_output", WIDTH, WIDTH),
            ("post_attention_layernorm", "ffn_norm", WIDTH),
            ("mlp.gate_proj", "ffn_gate", HIDDEN, WIDTH),
            ("mlp.up_proj", "ffn_up", HIDDEN, WIDTH),
            ("mlp.down_proj", "ffn_down", WIDTH, HIDDEN),
        ]
    },
}
"""By its name in a checkpoint: each tensor's name in GGUF, and its shape."""


def random_tensor(*shape: int) -> np.ndarray:
    values = np.random.default_rng(shape).standard_normal(shape, np.float32)
    values *= 0.02
    return values if len(shape) == 2 else 1 + values


class RandomCheckpoint:
    def __getitem__(self, name: str) -> np.ndarray:
        return random_tensor(*TENSORS[name.removesuffix(".weight")][1:])

    def vector(self, name: str) -> None:
        return None


class Settings(dict):
    def require(self, key: str, default: Any, *supported: Any) -> Any:
        return default


def write_gguf(path: Path, format: str) -> None:
    import gguf

    writer, kind = gguf.GGUFWriter(path, "llama"), gguf.GGMLQuantizationType[GGUF_TYPES[format]]
    settings = {
        "context_length": 8192,
        "embedding_length": WIDTH,
        "feed_forward_length": HIDDEN,
        "block_count": LAYERS,
        "head_count": HEADS,
        "head_count_kv": KEY_HEADS,
        "layer_norm_rms_eps": 1e-5,
        "vocab_size": VOCABULARY,
        "tokenizer_model": "none",
    }
    for name, value in settings.items():
        getattr(writer, f"add_{name}")(value)
    for name, *shape in TENSORS.values():
        own = kind if len(shape) == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(f"{name}.weight", gguf.quantize(random_tensor(*shape), own), raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_rates(folder: Path, model: Path, threads: int, flash: str) -> list[float]:
    """Tokens a second in each of `TASKS`. Their programs warm up first."""

    def run(program: str, options: str) -> list[dict[str, Any]]:
        command = [folder / program, "-m", model, *f"-t {threads} -fa {flash} {options}".split()]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return [json.loads(line) for line in output.splitlines() if line.startswith("{")]

    alone = run("llama-bench", f"-p {PROMPT} -n {NEW_TOKENS} -r 1 -o jsonl")
    together = run(
        "llama-batched-bench", f"-c 4096 -npp 1 -ntg {NEW_TOKENS} -npl {BATCH} --output-format jsonl"
    )
    return [*(test["avg_ts"] for test in alone), together[0]["speed_tg"]]


_sessions: list[Any] = []  # in the worker


def load(format: str, threads: int) -> dict[str, int]:
    """Make the sessions. Gives the bytes of the weights, of one cache, and of the peak while generating."""
    sys.path.insert(0, str(EXAMPLES))
    import decoder

    settings = Settings(hidden_size=WIDTH, num_attention_heads=HEADS, num_key_value_heads=KEY_HEADS)
    settings.update(num_hidden_layers=LAYERS, max_position_embeddings=8192, tie_word_embeddings=True)
    nb.set_num_threads(threads)
    nb.relu(np.zeros(1))  # Numba sets itself up at the first call
    own = resident_bytes("VmRSS")
    model = decoder.llama(settings, RandomCheckpoint(), format)
    nb.release_memory()
    _sessions.append(decoder.Session(model, PROMPT + NEW_TOKENS))
    for timed in False, True:
        if timed:
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        _sessions[0].length = 0
        for count in PROMPT, *[1] * NEW_TOKENS:
            _sessions[0].feed(np.zeros((1, count), np.int64))
    peak = resident_bytes("VmHWM") - own
    _sessions.append(decoder.Session(model, NEW_TOKENS, BATCH))
    _sessions[1].feed(np.zeros((BATCH, 1), np.int64))
    matrices = [part[0] for layer in model.layers for part in layer.values() if len(part[0].shape) == 2]
    cache = sum(x.nbytes for pair in _sessions[0].cache for x in pair)
    return {"weights": sum(x.nbytes for x in (model.embedding, *matrices)), "cache": cache, "peak": peak}


def our_rates() -> list[float]:
    rng = np.random.default_rng(0)

    def rate(session: Any, calls: int, *shape: int) -> float:
        tokens, session.length = rng.integers(0, VOCABULARY, (calls, *shape)), 0
        start = time.perf_counter()
        for each in tokens:
            session.feed(each)
        return tokens.size / (time.perf_counter() - start)

    alone, together = _sessions
    return [rate(alone, 1, 1, PROMPT), rate(alone, NEW_TOKENS, 1, 1), rate(together, NEW_TOKENS, BATCH, 1)]


def read_bandwidth(nbytes: int) -> float:
    """Bytes a second of a parallel sum, over as many passes as decoding makes."""
    x = np.ones(nbytes // 4, np.float32)
    return nbytes * NEW_TOKENS / timeit.timeit(lambda: nb.sum(x), lambda: nb.sum(x), number=NEW_TOKENS)


def measure(format: str, llama: Path | None, rounds: int, threads: int) -> dict[str, Any]:
    in_new_process(load, format, threads)  # compiles the kernels, whose compiler would stay in memory
    ours, bandwidths = [], []
    theirs: dict[str, list[list[float]]] = {"on": [], "off": []} if llama else {}
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker,
    ):
        memory, model = worker.submit(load, format, threads).result(), Path(folder) / "model.gguf"
        if llama:
            write_gguf(model, format)
        for _ in range(rounds):
            ours.append(worker.submit(our_rates).result())
            bandwidths.append(worker.submit(read_bandwidth, memory["weights"]).result())
            for flash, found in theirs.items():
                found.append(llama_rates(llama, model, threads, flash))  # type: ignore[arg-type]
    best = np.max([np.median(found, 0) for found in theirs.values()], 0) if llama else [None] * len(TASKS)
    return memory | {"ours": np.median(ours, 0), "theirs": best, "bandwidth": statistics.median(bandwidths)}


def markdown(machine: str, records: dict[str, dict[str, Any]]) -> str:
    def rates(ours: float, theirs: float | None) -> str:
        return f"{ours:.0f}" + (f" / {theirs:.0f} = {ours / theirs:.2f}×" if theirs else "")

    speeds = [[name, *map(rates, found["ours"], found["theirs"])] for name, found in records.items()]
    limits = [
        [
            name,
            f"{found['bandwidth'] / 1e9:.0f} GB/s",
            f"{found['ours'][1] * found['weights'] / found['bandwidth']:.0%}",
            *(f"{found[part] / 2**20:.0f} MB" for part in ("weights", "cache", "peak")),
            f"{found['peak'] / (found['weights'] + found['cache']) - 1:.0%}",
        ]
        for name, found in records.items()
    ]
    header = [
        "Weights",
        "Read bandwidth",
        "Decoding's share",
        "Packed",
        "Cache",
        "Peak memory",
        "Over those two",
    ]
    tables = report.table(["Tokens/s: ours / llama.cpp's", *TASKS], speeds), report.table(header, limits)
    return "\n\n".join([machine, *tables])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m perf.generation", description=__doc__)
    add = parser.add_argument
    add("--llama", type=Path, metavar="FOLDER", help="where llama-bench and llama-batched-bench are")
    add("--formats", nargs="+", choices=GGUF_TYPES, default=list(GGUF_TYPES))
    add("--rounds", type=int, default=5)
    add("--threads", type=int, default=nb.get_num_threads())
    add("--publish", action="store_true", help="write docs/benchmarks.md; `make generate` does the README")
    options = parser.parse_args()
    records = {
        name: measure(name, options.llama, options.rounds, options.threads) for name in options.formats
    }
    text = markdown(report.describe_machine(options.threads, options.rounds, peers=False), records)
    print(text)
    if options.publish:
        publish.replace_part("generation", text)


if __name__ == "__main__":
    main()
