"""The random numbers of augmentation. They come from torch's generator, or from a seed for each image."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import torch

DRAWS = 256  # for each seed; far more than all changes take together
LOW_BITS = 2**32 - 1


@dataclass
class _Seeded:
    numbers: torch.Tensor  # (N, DRAWS) from 0 to 1, less those that are used up
    donors: torch.Tensor


_seeded: ContextVar[_Seeded | None] = ContextVar("seeded", default=None)


@contextmanager
def seeded(seeds: torch.Tensor, donors: torch.Tensor) -> Iterator[None]:
    """Within it, what is drawn for an image depends on its seed and its donor alone, in any batch and on any device."""
    numbers = hashed(hashed(seeds)[:, None] + hashed(torch.arange(DRAWS, device=seeds.device)))
    token = _seeded.set(_Seeded((numbers >> 8) / 2**24, donors))
    try:
        yield
    finally:
        _seeded.reset(token)


def hashed(numbers: torch.Tensor) -> torch.Tensor:
    """Integers to 32 bits that look random."""
    bits = (numbers + 1) & LOW_BITS
    for _ in range(3):
        bits = (bits ^ bits >> 16) * 0x45D9F3B & LOW_BITS
    return bits ^ bits >> 16


def uniform(images: torch.Tensor, low: float, high: float, channels: int = 1) -> torch.Tensor:
    """A random number (N, channels, 1, 1) for each image."""
    if (draws := _seeded.get()) is None:
        return torch.empty(len(images), channels, 1, 1, device=images.device).uniform_(low, high)
    taken, draws.numbers = draws.numbers.tensor_split([channels], dim=1)
    return low + (high - low) * taken[..., None, None]


def chance(images: torch.Tensor, probability: float) -> torch.Tensor:
    """True (N, 1, 1, 1) for a random share of the images."""
    return uniform(images, 0, 1) < probability


def donors(images: torch.Tensor) -> torch.Tensor:
    """For each image, another from which it can take pieces. Half a batch away is somebody else."""
    draws = _seeded.get()
    return images.roll(len(images) // 2, 0) if draws is None else draws.donors.to(images.dtype)
