"""Clocks and memory gauges for the speed benchmarks."""

import os
import subprocess
import sys
import time


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_of(count, *works):
    """The least time of each. They take turns, so that a busy moment does not fall on one alone."""
    return [min(times) for times in zip(*([seconds(work) for work in works] for _ in range(count)), strict=True)]


def process(*arguments):
    """Run Python afresh. Returns the seconds, the peak memory in GB, and what it printed."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"Failed: python {' '.join(map(str, arguments))}")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, printed


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
