"""Run the benchmarks, and rewrite the results in docs/performance.md and their chart."""

import argparse
import json
import os
import platform
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

import report

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "performance.md"
SAVED = HERE.parent / "out" / "benchmarks.json"
SUITES = {
    "steps": ["eager", "pytorch", "jit", "numba", "jax", "hips", "mygrad", "by hand", "matmuls"],
    "science": ["eager", "pytorch", "hips", "jit", "numba", "jax"],
    "first_calls": ["jit", "numba", "jax"],
    "inference": ["eager", "pytorch"],
    "gradients": ["eager", "backward", "pytorch", "hips", "jit", "numba", "jax"],
    "epochs": ["eager", "numba", "scikit-learn", "pytorch"],
    "memory": ["eager", "pytorch"],
    "functions": ["eager", "backward", "pytorch", "hips", "jit", "numba", "jax"],
}
# These pin OpenBLAS to an older kernel.
ENVIRONMENT = {key: x for key, x in os.environ.items() if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}


def output(*command):
    return subprocess.run(command, env=ENVIRONMENT, cwd=HERE, stdout=subprocess.PIPE, text=True, check=True).stdout


def measure(suite, rounds, hips):
    """Libraries take turns, so that a slow spell of the machine falls on all of them."""
    samples = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for library in SUITES[suite]:
            print(suite, library, file=sys.stderr)
            times = json.loads(output(hips if library == "hips" else sys.executable, "worker.py", suite, library))
            for name, seconds in times.items():
                samples[name][library].append(seconds)
    return {name: {library: statistics.median(x) for library, x in row.items()} for name, row in samples.items()}


def machine(hips):
    code = "import json, numpy, threadpoolctl; print(json.dumps(threadpoolctl.threadpool_info()))"
    blas = [
        f"{x['internal_api']} {x['version']} ({x.get('architecture')} kernel, {x['num_threads']} threads)"
        for x in json.loads(output(sys.executable, "-c", code))
    ]
    info = Path("/proc/cpuinfo")
    processor = re.findall(r"model name\s*: (.*)", info.read_text() if info.exists() else "") or [platform.machine()]
    packages = [f"{name} {version(name)}" for name in ("numpy", "llvmlite", "torch", "jax", "mygrad", "scikit-learn")]
    packages.append(
        "HIPS Autograd " + output(hips, "-c", "import importlib.metadata as m; print(m.version('autograd'))").strip()
    )
    software = ", ".join([*blas, f"Python {platform.python_version()}", *packages])
    return f"{processor[0]}, {os.cpu_count()} cores; {software}."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hips", required=True, help="the Python of an environment that has HIPS Autograd")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--suites", nargs="*", default=list(SUITES), help="run these, and keep the others' results")
    options = parser.parse_args()
    hips = os.path.abspath(options.hips)

    results = json.loads(SAVED.read_text()) if SAVED.exists() else {}
    SAVED.parent.mkdir(exist_ok=True)
    for suite in options.suites:
        results[suite] = measure(suite, 1 if suite == "functions" else options.rounds, hips)
        SAVED.write_text(json.dumps(results, indent=1))

    text = f"Measured on: {machine(hips)}\n\n{report.tables(results)}"
    before, _, after = re.split(r"<!-- /?results -->", PAGE.read_text(encoding="utf-8"))
    PAGE.write_text(f"{before}<!-- results -->\n{text}\n<!-- /results -->{after}", encoding="utf-8")
    report.chart(results).savefig(PAGE.parent / "images" / "benchmarks.png")
    print(text)


if __name__ == "__main__":
    main()
