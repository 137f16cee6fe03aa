"""Time one suite for one library, and print JSON. Each library gets a process, or their thread pools would fight."""

import importlib
import json
import re
import statistics
import sys
import time
import warnings

OURS = "eager", "backward", "jit", "numba"


def seconds_per_call(call, budget):
    """The median of seven runs, which together last about `budget` seconds, after a warm-up."""
    wait = getattr(call, "wait", lambda result: None)

    def run(count):
        start = time.perf_counter()
        for _ in range(count):
            result = call()
        wait(result)
        return (time.perf_counter() - start) / count

    run(2)  # compiles
    count = 1
    while (once := run(count)) * count < budget / 14:
        count *= 2
    return statistics.median(run(max(1, round(budget / 7 / once))) for _ in range(7))


def measure(suite, library, pattern=""):
    module, times = importlib.import_module(suite), {}
    if hasattr(module, "measure"):
        return module.measure(library)
    for name, build in module.cases(library):
        if not re.search(pattern, name):
            continue
        try:
            seconds = seconds_per_call(build(), 0.02 if suite == "functions" else 0.4)
        except Exception:
            if library in OURS or suite != "functions":
                raise
            continue  # the peer lacks this function
        times[name] = min(seconds, times.get(name, seconds))
    return times


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(measure(*sys.argv[1:])))
