"""Two ways to take crops through a network: whole batches on a device, or a few at a time on each core."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

from reid_zoo.io.batches import in_batches, opened, prefetched, read_batch, read_batches
from reid_zoo.io.images import OneImage, Size
from reid_zoo.progress import progress_bar
from reid_zoo.runtime.routes import Routes, routed

PIXELS_AT_ONCE = 150_000  # more would leave a core's cache


def batches(
    crops: Sequence[OneImage], size: Size, device: torch.device, batch_size: int, progress: bool
) -> Iterator[torch.Tensor]:
    groups = in_batches(crops, batch_size)
    pixels = progress_bar(read_batches(groups, size), len(groups), "Reading crops", show=progress)
    return (batch.to(device) for batch in pixels)


def map_by_core[T](
    function: Callable[[torch.Tensor], T],
    routes: Routes,
    crops: Sequence[OneImage],
    size: Size,
    batch_size: int,
    progress: bool,
) -> Iterator[T]:
    """Each core takes a few crops from their files through `function`, with no wait for another. Order is kept."""

    def work(batch: Sequence[OneImage]) -> T:
        with torch.no_grad(), routed(routes):
            return function(read_batch(batch, size))

    if len(crops) == 1 <= batch_size:  # its products are then shared among the cores
        return iter([work(crops)])
    cores = torch.get_num_threads()
    rounds = 1 + len(crops) * math.prod(size) // (cores * PIXELS_AT_ONCE)  # in each, every core gets an equal share
    groups = in_batches(crops, min(batch_size, math.ceil(len(crops) / (cores * rounds)) or 1))
    shown = progress_bar(groups, len(groups), "Reading crops", show=progress)
    jobs = (_workers(cores, os.getpid()).submit(work, opened(batch)) for batch in shown)
    return (job.result() for job in prefetched(jobs, 2 * cores))


def on_each_core[S, T](function: Callable[[S], T], jobs: Sequence[S]) -> Iterator[T]:
    """Each core takes one job at a time. A lone job gets them all."""
    return _workers(torch.get_num_threads(), os.getpid()).map(function, jobs) if len(jobs) > 1 else map(function, jobs)


@cache
def _workers(count: int, process: int) -> ThreadPoolExecutor:
    """Threads in each of which torch uses one core. They do not survive a fork, hence `process`."""
    together = threading.Barrier(count)

    def confine(_: int) -> None:
        torch.get_num_threads()  # a thread's first call takes the process's setting, and would undo its own
        torch.set_num_threads(1)
        together.wait()

    pool = ThreadPoolExecutor(count, "reid_zoo")
    list(pool.map(confine, range(count)))
    torch.set_num_threads(count)  # the setting that later threads start with
    return pool
