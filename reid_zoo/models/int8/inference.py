"""Embedding in int8: each core takes a few crops from their files to their embeddings, with no wait for another."""

import math
import os
import pkgutil
import platform
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch
from torch import nn

from reid_zoo.data.images import OneImage, Size, in_batches, opened, read_batch
from reid_zoo.models.routes import routed
from reid_zoo.progress import progress_bar

T = TypeVar("T")

# Only networks on which the cost in mAP has been measured.
ROUTES = {"resnet50": "resnet:ResNet", "vit_small_patch14_dinov2": "transformer:Transformer"}
PIXELS_AT_ONCE = 150_000  # more would leave a core's cache


def can_run(model: nn.Module, device: torch.device) -> bool:
    x86 = platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()
    return x86 and device.type == "cpu" and bool(_networks(model))


def map_batches(
    model: nn.Module,
    function: Callable[[torch.Tensor], T],
    crops: Sequence[OneImage],
    size: Size,
    batch_size: int,
    progress: bool,
) -> Iterator[T]:
    """`function` of a few crops at a time, in order, with the backbones of `model` in int8."""

    def work(batch: Sequence[OneImage]) -> T:
        with torch.no_grad(), routed(routes):
            return function(read_batch(batch, size))

    routes = {net: pkgutil.resolve_name(f"reid_zoo.models.int8.{route}")(net) for net, route in _networks(model)}
    cores = torch.get_num_threads()
    rounds = 1 + len(crops) * math.prod(size) // (cores * PIXELS_AT_ONCE)  # in each, every core gets an equal share
    batches = in_batches(crops, min(batch_size, math.ceil(len(crops) / (cores * rounds)) or 1))
    waiting: deque[Future[T]] = deque()
    for batch in progress_bar(batches, len(batches), "Reading crops", show=progress):
        waiting.append(_workers(cores, os.getpid()).submit(work, opened(batch)))
        if len(waiting) > 2 * cores:
            yield waiting.popleft().result()
    yield from (job.result() for job in waiting)


def _networks(model: nn.Module) -> list[tuple[nn.Module, str]]:
    if route := ROUTES.get(vars(model).get("pretrained_cfg", {}).get("architecture")):
        return [(model, route)] if next(model.parameters()).dtype == torch.float32 else []
    return [found for part in model.children() for found in _networks(part)]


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
