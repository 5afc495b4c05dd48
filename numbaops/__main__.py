"""``python -m numbaops``: describe the installation, check it, or fill the compile cache."""

import argparse
import platform
from importlib import metadata

from . import __version__, get_num_threads
from ._compiler import cache, host
from ._dispatch.records import OPS
from ._precompile import precompile
from ._runtime.arrays import gpu

_UNAVAILABLE = "unavailable: "


def _gpu_status() -> str:
    try:
        return gpu().describe_device()
    except Exception as error:
        return _UNAVAILABLE + " ".join(str(error).split())


def info() -> dict[str, str]:
    return {
        "numbaops": __version__,
        "Python": platform.python_version(),
        **{name: metadata.version(name) for name in ("numba", "llvmlite", "numpy", "scipy")},
        "processor": f"{host.CPU_NAME} ({platform.machine()})",
        "vector width": f"{8 * host.REGISTER_BYTES} bits",
        "threads": str(get_num_threads()),
        "CUDA": _gpu_status(),
        "cache": str(cache.directory()),
    }


def _check(parser: argparse.ArgumentParser, names: list[str], dtypes: list[str], device: str | None) -> None:
    from ._selftest import check

    status = "" if device == "cpu" else _gpu_status()
    on_gpu = bool(status) and not status.startswith(_UNAVAILABLE)
    if device == "gpu" and not on_gpu:
        parser.exit(1, f"the GPU is {status}\n")
    print(
        f"Checking on {status if on_gpu else 'the CPU'}"
        + f" (the GPU is {status})" * bool(status and not on_gpu)
    )
    if faults := check(names, dtypes, on_gpu):
        parser.exit(1, "\n".join([*faults, f"{len(faults)} of {len(names) * len(dtypes)} checks failed\n"]))
    print(f"{len(names) * len(dtypes)} checks passed")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m numbaops")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="print versions, vector width, threads and CUDA status")
    compiling = commands.add_parser("compile", help="compile the CPU kernels into the cache ahead of time")
    checking = commands.add_parser("check", help="run the ops and their backwards against the references")
    checking.add_argument("--device", choices=["cpu", "gpu"], help="default: the GPU, if there is one")
    for command, default in (compiling, "both"), (checking, "float32"):
        command.add_argument("ops", nargs="*", metavar="OP", help="only these ops (default: all)")
        command.add_argument(
            "--dtype", choices=["float32", "float64"], action="append", help=f"default: {default}"
        )
    options = parser.parse_args(arguments)

    if options.command == "info":
        for name, value in info().items():
            print(f"{name:<14}{value}")
        return
    names = [record.name for record in OPS.values()]
    if unknown := [name for name in options.ops if name not in names]:
        commands.choices[options.command].error(f"no op is named {', '.join(unknown)}")
    if options.command == "check":
        return _check(parser, options.ops or names, options.dtype or ["float32"], options.device)
    if not cache.is_writable():
        parser.exit(1, f"cannot write to {cache.directory()}: set NUMBA_CACHE_DIR to another folder\n")
    precompile(options.ops or names, options.dtype or ["float32", "float64"])
    print(f"The kernels are in {cache.directory()}")


if __name__ == "__main__":
    main()
