"""Turning many images into uint8 batches. Training and inference share this one route."""

import logging
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from reid_zoo.files import StrPath
from reid_zoo.io.images import EXPECTED, Colour, OneImage, Size, find_images, in_rgb, read_image

Images = OneImage | Iterable[OneImage] | torch.Tensor

log = logging.getLogger(__name__)


def as_list(images: Images, colour: Colour = "rgb") -> list[OneImage]:
    """Bring every accepted form of input to a list of single images. `colour` is the order of arrays and tensors."""
    return [in_rgb(image, colour) for image in _listed(images)]


def _listed(images: Images) -> list[OneImage]:
    if isinstance(images, str | os.PathLike):
        path = Path(images).expanduser()
        return list(find_images(path)) if path.is_dir() else [path]
    if isinstance(images, torch.Tensor):
        # A last axis of 3 could hold the colours as well as the second.
        if images.dtype != torch.uint8 or images.ndim != 4 or images.shape[1] != 3 or images.shape[3] == 3:
            raise ValueError(f"{EXPECTED}; got a {images.dtype} tensor of shape {tuple(images.shape)}.")
        return list(images.permute(0, 2, 3, 1).cpu().numpy())
    if isinstance(images, Image.Image) or (isinstance(images, np.ndarray) and images.ndim in (2, 3)):
        return [images]
    if not isinstance(images, Iterable) or isinstance(images, set | frozenset | dict | bytes):
        raise TypeError(f"{EXPECTED}; got {type(images).__name__}.")
    return list(images)


def read_batch(images: Sequence[OneImage], size: Size) -> torch.Tensor:
    """RGB uint8 (N, 3, *size), channels last in memory."""
    return _stacked(_resized(image, size) for image in images)


def read_batches(batches: Iterable[Sequence[OneImage]], size: Size) -> Iterator[torch.Tensor]:
    """Yield what `read_batch` gives for each, while threads decode the next."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        jobs = (pool.map(_resized, opened(batch), repeat(size)) for batch in batches)
        yield from map(_stacked, prefetched(jobs, 1))


def prefetched[T](jobs: Iterable[T], count: int) -> Iterator[T]:
    """Yield each job only once `count` more have been drawn, which starts them."""
    waiting: deque[T] = deque()
    for job in jobs:
        waiting.append(job)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting


def opened(images: Sequence[OneImage]) -> list[OneImage]:
    """Fit for threads: a PIL image may still have to read its file, which two of them must not do at once."""
    return [read_image(image) if isinstance(image, Image.Image) else image for image in images]


def _resized(image: OneImage, size: Size) -> np.ndarray:
    if isinstance(image, np.ndarray) and image.strides[-1] < 0:  # a view of BGR, which is slow to copy at full size
        return _resized(image[..., ::-1], size)[..., ::-1]
    # Across, then down. Left to itself, Pillow chooses the order by size and version, and the pixels with it.
    crop = read_image(image)
    across = crop.resize((size[1], crop.height), Image.Resampling.BILINEAR)
    return np.asarray(across.resize(size[::-1], Image.Resampling.BILINEAR))


def _stacked(pixels: Iterable[np.ndarray]) -> torch.Tensor:
    return torch.from_numpy(np.stack(list(pixels))).permute(0, 3, 1, 2)


def read_masks(masks: Iterable[OneImage | torch.Tensor] | StrPath, size: Size) -> torch.Tensor:
    """Pictures, or arrays (H, W) on any scale, as booleans (N, *size): true above half of each one's maximum."""
    rows = [torch.empty(0, *size, dtype=torch.bool)]
    for mask in as_list(masks) if isinstance(masks, str | os.PathLike) else masks:
        given = mask.cpu().numpy() if isinstance(mask, torch.Tensor) else mask
        values = np.asarray(given if isinstance(given, np.ndarray) else read_image(given).convert("L"), np.float32)
        if values.ndim != 2 or not values.size:
            raise ValueError(f"Expected a mask of shape (H, W); got {values.shape}.")
        resized = Image.fromarray(values).resize(size[::-1], Image.Resampling.BILINEAR)
        rows.append(torch.from_numpy(np.asarray(resized) > values.max() / 2)[None])
    return torch.cat(rows)


def sizes_of(images: Sequence[OneImage]) -> torch.Tensor:
    """Width and height (N, 2), as a viewer shows each image."""
    return torch.tensor([read_image(image).size for image in images]).view(-1, 2)


def in_batches(images: Sequence[OneImage], batch_size: int) -> list[Sequence[OneImage]]:
    if batch_size < 1:
        raise ValueError(f"The batch size must be at least 1, not {batch_size}.")
    return [images[start : start + batch_size] for start in range(0, len(images), batch_size)]


def find_unreadable(paths: Sequence[str]) -> set[str]:
    """The files that do not decode. Each is logged with its cause."""

    def fails(path: str) -> bool:
        try:
            read_image(path)
        except (OSError, ValueError) as error:
            log.warning("Skipped. %s", error)
            return True
        return False

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return {path for path, failed in zip(paths, pool.map(fails, paths), strict=True) if failed}
