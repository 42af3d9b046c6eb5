"""What a Trainer iterates over. Each loader shards itself, so Lightning has no sampler to replace."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from reid_zoo.data.body import Body
from reid_zoo.data.images import Size, read_batches
from reid_zoo.data.sampler import IdentitySampler
from reid_zoo.data.samples import Sample, class_numbers

DEVICE_MEMORY_SHARE = 0.25


class TrainBatch(NamedTuple):
    """RGB uint8 images (N, 3, H, W); class numbers (N,); each image's row among the training samples; its body."""

    images: torch.Tensor
    people: torch.Tensor
    cameras: torch.Tensor
    outfits: torch.Tensor
    rows: torch.Tensor
    body: Body | None = None


class ImageBatch(NamedTuple):
    """RGB uint8 images (N, 3, H, W) and each image's row among the loader's paths. No label travels with it."""

    images: torch.Tensor
    rows: torch.Tensor


class TrainLoader:
    """Indexes batches out of decoded pixels and packed bodies, which move to the GPU as a whole where they fit."""

    def __init__(
        self,
        samples: Sequence[Sample],
        pixels: torch.Tensor,
        sampler: IdentitySampler,
        device: torch.device,
        bodies: torch.Tensor | None = None,
    ) -> None:
        fits = device.type == "cuda" and pixels.nbytes < DEVICE_MEMORY_SHARE * torch.cuda.mem_get_info(device)[0]
        self.pixels = pixels.to(device) if fits else pixels
        self.bodies = None if bodies is None else bodies.to(self.pixels.device)
        self.labels = torch.tensor(
            [
                class_numbers([s.person for s in samples]),
                class_numbers([s.camera for s in samples]),
                class_numbers([(s.person, s.outfit) for s in samples]),
            ],
            device=self.pixels.device,
        )
        self.sampler = sampler
        self.resume_at = 0  # batches of the next epoch that a stopped run has already had

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[TrainBatch]:
        epoch = torch.tensor(list(self.sampler), device=self.pixels.device)
        start, self.resume_at = self.resume_at, 0
        for rows in epoch[start:]:
            people, cameras, outfits = self.labels[:, rows]
            images = self.pixels.index_select(0, rows).permute(0, 3, 1, 2)
            body = None if self.bodies is None else Body.unpacked(self.bodies[rows])
            yield TrainBatch(images, people, cameras, outfits, rows, body)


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
        return map(ImageBatch, read_batches(batches, self.size), self.rows)
