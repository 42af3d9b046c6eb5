"""Teachers' embeddings of fixed views, computed once and kept in the cache."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch

from reid_zoo.data.cache import by_content
from reid_zoo.data.loaders import TrainBatch, TrainLoader
from reid_zoo.data.module import ReIDDataModule
from reid_zoo.data.views import Views, view_counts
from reid_zoo.files import file_fingerprint
from reid_zoo.progress import progress_bar
from reid_zoo.training.teachers import LoadedTeacher, side_by_side

VERSION = 1  # to be raised whenever a seed comes to give another view
AT_ONCE = {"cpu": 32, "cuda": 512}


def cache_targets(
    loader: TrainLoader,
    sets: Sequence[ReIDDataModule],
    teachers: Sequence[LoadedTeacher],
    views_a_crop: int,
    view: Callable[[TrainBatch], torch.Tensor],
    view_options: object,
) -> None:
    """Have `loader` deal out seeded views of the crops of its `sets`, with their targets.

    `view` makes a batch's views. The `repr` of `view_options` must differ wherever those do.
    """
    sizes = [len(one.fitting.train) for one in sets]
    taught = [one for one in sets if one.kind != "nobody"]  # they come first
    counts = view_counts(sizes[: len(taught)], [one.share for one in taught], views_a_crop)
    loader.views = views = Views(sizes, counts + [views_a_crop] * (len(sets) - len(taught)), loader.device)

    def embedded(teacher: LoadedTeacher, number: int) -> Iterator[torch.Tensor]:
        batches = torch.arange(sizes[number] * counts[number], device=loader.device).split(AT_ONCE[loader.device.type])
        with _all_cores(loader.sampler.world_size > 1):
            for some in progress_bar(batches, len(batches), f"Asking {teacher.model.title}"):
                unlabelled = len(some) * (sets[number].kind == "unlabelled")
                batch = loader.batch(views.first_rows[number] + some // counts[number], some, unlabelled)
                yield teacher(view(batch)).half().cpu()

    keys, targets = [teacher.key() for teacher in teachers], []
    for number, one in enumerate(taught):
        shown = VERSION, view_options, one.kind, counts[number], [file_fingerprint(s.path) for s in one.fitting.train]
        rows = sizes[number] * counts[number]
        each = [
            by_content([key, shown], embedded(teacher, number), (rows, teacher.dimensions))
            for teacher, key in zip(teachers, keys, strict=True)
        ]
        targets.append(side_by_side(teachers, each).to(loader.device))
    loader.targets = torch.cat(targets)


@contextmanager
def _all_cores(wanted: bool) -> Iterator[None]:
    """Launchers give each process one thread, but the others only wait for the one that fills the cache."""
    before = torch.get_num_threads()
    torch.set_num_threads(max(before, math.ceil((os.process_cpu_count() or 1) / 2)) if wanted else before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
