"""Timing that holds up on a shared machine, and its presentation."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np


def interleaved(calls, rounds=5, seconds=2.0, turn=0.0):
    """The median seconds of each call. They take turns, so that a slow spell of the machine hits all alike.

    A call repeats for `turn` seconds, for when it would otherwise be timed while a much larger one's memory is freed.
    """
    times = {name: [] for name in calls}
    for call in calls.values():
        jax.block_until_ready(call())
    start = time.perf_counter()
    while min(map(len, times.values())) < rounds or time.perf_counter() - start < seconds:
        for name, call in calls.items():
            repeats = []
            while not repeats or sum(repeats) < turn:
                before = time.perf_counter()
                jax.block_until_ready(call())
                repeats.append(time.perf_counter() - before)
            times[name].append(np.median(repeats))
    return {name: float(np.median(values)) for name, values in times.items()}


def in_new_process(function, *arguments):
    """`function(*arguments)` in a process of its own, with no caches in memory. It must return plain data."""
    module = sys.modules[function.__module__].__spec__.name
    code = f"import json, {module} as m; print(json.dumps(m.{function.__name__}(*{arguments!r})))"
    # Otherwise glibc keeps freed arrays for reuse, and the resident size is not what is in use.
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": str(2**20)}
    result = subprocess.run(
        [sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True, env=environment
    )
    return json.loads(result.stdout.splitlines()[-1])


def peak_growth(call):
    """The MiB by which the process's resident memory peaks above its present size during `call`. Linux only."""

    def mebibytes(field):
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = mebibytes("VmRSS")
    jax.block_until_ready(call())
    return mebibytes("VmHWM") - before


def row(*cells):
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def header(*titles):
    print()
    row(*titles)
    print("|" + "---|" * len(titles))
