"""Time numbaops against its peers, and print the table of ratios."""

import argparse
import json
import os
import runpy
from pathlib import Path
from typing import Any

from . import bench_growth, bench_startup, jit_costs, jitted, publish, report, runner
from .calls import available_libraries
from .rows import LIBRARIES, Row, all_rows


def main() -> None:
    rows = list(all_rows().values())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    parser = argparse.ArgumentParser(prog="python -m perf", description=__doc__)
    add = parser.add_argument
    add("--group", nargs="+", action="extend", choices=sorted({row.group for row in rows}), help="only these")
    add("-k", nargs="+", action="extend", metavar="TEXT", help="only rows whose name holds any of these")
    add("--libraries", nargs="+", choices=LIBRARIES, help="only these, beside numbaops")
    add("--rounds", type=int, default=5, help="turns that each library takes on a row (default 5)")
    add("--threads", type=int, default=cores, help="threads for every library (default: all cores)")
    add("--startup", action="store_true", help="time imports, first calls and calls on 8 values")
    add("--growth", action="store_true", help="measure time and peak memory at ten times the size")
    add("--jit", action="store_true", help="measure what jit costs: a call, the first result, memory")
    add("--check", action="store_true", help="only check that the libraries agree, filling their caches")
    add("--profile", action="store_true", help="only print the time of each step of our programs")
    add("--json", type=Path, metavar="FILE", help="also save the results, after each row")
    add("--report", type=Path, nargs="+", metavar="FILE", help="render saved results; later files win")
    add("--publish", action="store_true", help="write docs/benchmarks.md, its charts and the README's table")
    options = parser.parse_args()
    if options.rounds < 1 or not 1 <= options.threads <= cores:
        parser.error(f"--rounds must be at least 1, and --threads from 1 to {cores}")
    if options.libraries:
        os.environ["NUMBAOPS_BENCH_LIBRARIES"] = ",".join(["numbaops", *options.libraries])
        if absent := sorted(set(options.libraries) - set(available_libraries())):
            parser.error(f"{absent[0]} is not installed")

    groups = (options.group or []) + ["calls"] * options.startup
    rows = [row for row in rows if not (groups or options.growth or options.jit) or row.group in groups]
    rows = [row for row in rows if matches(options, row.name)]
    if options.profile:
        rows = [row for row in rows if row.group == "programs"]
    if not (rows or options.growth or options.jit or options.report):
        parser.error("no row matches")
    runner.configure(options.threads)

    if options.profile:
        for row in rows:
            function, arguments = jitted.program(row.name)
            print(row.name, function.profile(*arguments), sep="\n", end="\n\n")
    elif options.check:
        list(runner.run(rows, 0, options.threads))
        print(f"The libraries agree on {len(rows)} rows.")
    else:
        saved = [json.loads(path.read_text()) for path in options.report or []]
        results = merged(saved) if saved else measure(options, rows)
        save(options, results)
        print(report.markdown(results))
        if options.publish:
            publish.publish(results)
            runpy.run_path(str(publish.DOCS.parent / "tools" / "readme.py"), run_name="__main__")


def matches(options: argparse.Namespace, name: str) -> bool:
    return not options.k or any(text in name for text in options.k)


def save(options: argparse.Namespace, results: dict[str, Any]) -> None:
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


def measure(options: argparse.Namespace, rows: list[Row]) -> dict[str, Any]:
    """Measure what the options ask for, saving on the way, so that a failure loses only one row."""
    machine = report.describe_machine(options.threads, options.rounds)
    results: dict[str, Any] = {"machine": machine, "rows": [], "jit": [], "startup": {}, "growth": {}}
    records = {
        "rows": runner.run(rows, options.rounds, options.threads),
        "jit": jit_costs.measure(options.rounds, lambda name: options.jit and matches(options, name)),
    }
    for kind, measured in records.items():
        for record in measured:
            results[kind].append(record)
            save(options, results)
    results["startup"] = bench_startup.measure(options.rounds) if options.startup else {}
    results["growth"] = bench_growth.measure() if options.growth else {}
    return results


def merged(runs: list[dict[str, Any]]) -> dict[str, Any]:
    """Join saved runs; a later time for a row replaces an earlier one."""
    return {
        "machine": "\n\n".join(dict.fromkeys(run["machine"] for run in runs)),
        "rows": list({record["name"]: record for run in runs for record in run["rows"]}.values()),
        "jit": list({cost["name"]: cost for run in runs for cost in run.get("jit", [])}.values()),
        "startup": {name: seconds for run in runs for name, seconds in run["startup"].items()},
        "growth": {name: found for run in runs for name, found in run.get("growth", {}).items()},
    }


if __name__ == "__main__":
    main()
