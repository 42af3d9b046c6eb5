"""What a Trainer iterates over. Each loader shards itself, so Lightning has no sampler to replace."""

import math
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import torch

from reid_zoo.data.augment import Augmentation
from reid_zoo.data.body import Body
from reid_zoo.data.sampler import Sampler
from reid_zoo.data.samples import Sample, class_numbers
from reid_zoo.data.views import Views
from reid_zoo.io.batches import read_batches
from reid_zoo.io.images import Size

DEVICE_MEMORY_SHARE = 0.25


class Needs(NamedTuple):
    """What a method trains on, beyond batches of labelled crops."""

    bodies: torch.Tensor | None = None  # a row of `Body.packed` for each training sample
    across_viewpoints: bool = False  # show each person from two sides
    once: Sequence[str] | None = None  # instead: each of these images once, in order and without labels


class TrainBatch(NamedTuple):
    """RGB uint8 images (N, 3, H, W); class numbers (N,); each image's row among the training samples; its body.

    The labelled crops come first. After them are so many `unlabelled` crops, and so many that show `nobody`; their
    class numbers are -1.
    """

    images: torch.Tensor
    people: torch.Tensor
    cameras: torch.Tensor
    outfits: torch.Tensor
    rows: torch.Tensor
    body: Body | None = None
    unlabelled: int = 0
    nobody: int = 0
    targets: torch.Tensor | None = None  # a teacher's embeddings of the crops that show somebody
    seeds: torch.Tensor | None = None  # of fixed views, for `draws.seeded`; like `donors`
    donors: torch.Tensor | None = None

    @property
    def with_people(self) -> slice:
        """The rows that show somebody."""
        return slice(len(self.images) - self.nobody)

    def augmented(self, augmentation: Augmentation) -> TrainBatch:
        """The batch with augmented float32 images, and bodies that have moved with them."""
        if self.body is not None and augmentation.reframes:
            raise ValueError("Joints cannot follow tilt, upper_body or loose_box. Put those in student_augmentation.")
        # New outfits would make labels untrue. They are drawn for all rows, so a seed gives one view in any batch.
        first, end = len(self.images) - self.unlabelled - self.nobody, self.with_people.stop
        images = torch.cat([self.images[:first], augmentation.redressed(self.images)[first:end], self.images[end:]])
        geometry = augmentation.draw_geometry(images)
        body = None if self.body is None else self.body.warped(geometry)
        return self._replace(images=augmentation(images, geometry), body=body)

    def labelled(self) -> TrainBatch:
        count = len(self.images) - self.unlabelled - self.nobody
        body = None if self.body is None else self.body.rows(slice(count))
        return TrainBatch(
            self.images[:count],
            self.people[:count],
            self.cameras[:count],
            self.outfits[:count],
            self.rows[:count],
            body,
        )


class ImageBatch(NamedTuple):
    """RGB uint8 images (N, 3, H, W) and each image's row among the loader's paths. No label travels with it."""

    images: torch.Tensor
    rows: torch.Tensor


class TrainLoader:
    """Indexes batches out of each set's decoded pixels, which move to the GPU as a whole where they fit."""

    def __init__(
        self,
        labelled: Sequence[Sample],
        pixels: Sequence[torch.Tensor],
        sampler: Sampler,
        device: torch.device,
        bodies: torch.Tensor | None = None,
    ) -> None:
        size = sum(part.nbytes for part in pixels)
        fits = device.type == "cuda" and size < DEVICE_MEMORY_SHARE * torch.cuda.mem_get_info(device)[0]
        self.pixels = [torch.cat([part.to(device) for part in pixels])] if fits else pixels
        self.device = self.pixels[0].device
        self.pin = device.type == "cuda" and not fits  # a copy from pinned memory does not wait for the GPU
        *self.starts, images = accumulate(map(len, self.pixels), initial=0)
        self.bodies = None if bodies is None else bodies.to(self.device)
        columns = [s.person for s in labelled], [s.camera for s in labelled], [(s.person, s.outfit) for s in labelled]
        unknown = [-1] * (images - len(labelled))
        self.labels = torch.tensor([class_numbers(column) + unknown for column in columns], device=self.device)
        self.sampler = sampler
        self.views: Views | None = None
        self.targets = torch.empty(0)  # a row for each of the views
        self.resume_at = 0  # batches of the next epoch that a stopped run has already had

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[TrainBatch]:
        epoch = torch.tensor(list(self.sampler), device=self.device)
        start, self.resume_at = self.resume_at, 0
        rng = torch.Generator().manual_seed(hash((self.sampler.seed, self.sampler.epoch, self.sampler.rank)))
        draws = torch.randint(2**31, epoch.shape, generator=rng).to(self.device)
        for rows, drawn in zip(epoch[start:], draws[start:], strict=True):
            batch = self.batch(rows, drawn, self.sampler.unlabelled, self.sampler.nobody)
            if self.views is not None:
                numbers = self.views.pick(rows[batch.with_people], drawn[batch.with_people])[0]
                batch = batch._replace(targets=self._ready(self.targets[numbers].float()))
            yield batch

    def batch(self, rows: torch.Tensor, draws: torch.Tensor, unlabelled: int = 0, nobody: int = 0) -> TrainBatch:
        """If it has `views`, then `draws` choose one of each crop's."""
        body = None if self.bodies is None else Body(*map(self._ready, Body.unpacked(self.bodies[rows])))
        people, cameras, outfits = self._ready(self.labels[:, rows])
        batch = TrainBatch(self._images(rows), people, cameras, outfits, self._ready(rows), body, unlabelled, nobody)
        if self.views is None:
            return batch
        _, seeds, donors = self.views.pick(rows, draws)
        return batch._replace(seeds=self._ready(seeds), donors=self._images(donors))

    def _ready(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.contiguous().pin_memory() if self.pin else tensor

    def _images(self, rows: torch.Tensor) -> torch.Tensor:
        if len(self.pixels) == 1:
            images = self.pixels[0].index_select(0, rows)
        else:
            places = ((bisect(self.starts, row) - 1, row) for row in rows.tolist())
            images = torch.stack([self.pixels[part][row - self.starts[part]] for part, row in places])
        return self._ready(images).permute(0, 3, 1, 2)


class ImageLoader:
    """Streams files in order. Every process gets the same number of batches, so a few images may come twice."""

    def __init__(self, paths: Sequence[str], size: Size, batch_size: int, rank: int = 0, world_size: int = 1) -> None:
        self.paths, self.size = paths, size
        padded = torch.arange(math.ceil(len(paths) / world_size) * world_size) % len(paths)
        self.rows = padded[rank::world_size].split(batch_size)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[ImageBatch]:
        batches = ([self.paths[row] for row in rows.tolist()] for rows in self.rows)
        return map(ImageBatch, read_batches(batches, self.size), self.rows, strict=True)
