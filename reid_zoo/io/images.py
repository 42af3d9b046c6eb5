"""Finding images and turning them into uint8 batches. Training and inference share this one route."""

import logging
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
import torch
from PIL import Image, ImageOps

from reid_zoo.files import StrPath

T = TypeVar("T")
Colour = Literal["bgr", "rgb"]
Size = tuple[int, int]  # height, width
OneImage = StrPath | Image.Image | np.ndarray
Images = OneImage | Iterable[OneImage] | torch.Tensor

EXTENSIONS = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".avif", ".tif", ".tiff", ".gif", ".ppm", ".pgm")
UNREAD = (".heic", ".heif", ".jxl", ".jp2", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".psd")
EXPECTED = "Expected a folder, paths, PIL images, uint8 arrays (H, W, 3) or (H, W), or a uint8 (N, 3, H, W) tensor"

log = logging.getLogger(__name__)


def find_images(folder: StrPath) -> list[str]:
    """Paths of all images in and below `folder`, sorted, without hidden files and folders."""
    paths = sorted(_walk(os.fspath(folder), ancestors=frozenset()))
    if unread := [path for path in paths if path.lower().endswith(UNREAD)]:
        log.warning(
            "Left out %d pictures in formats that cannot be read, such as %s. Convert them.", len(unread), unread[0]
        )
        paths = [path for path in paths if not path.lower().endswith(UNREAD)]
    if not paths:
        raise FileNotFoundError(f"There are no images in {folder}. Images end in {', '.join(EXTENSIONS)}.")
    return paths


def _walk(folder: str, ancestors: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back up the tree
        return
    for entry in list(os.scandir(folder)):
        if entry.name.startswith((".", "__MACOSX", "@eaDir")):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, ancestors | {real})
        elif entry.name.lower().endswith(EXTENSIONS + UNREAD):
            yield entry.path


def as_list(images: Images, colour: Colour = "rgb") -> list[OneImage]:
    """Bring every accepted form of input to a list of single images. `colour` is the order of arrays and tensors."""
    return [in_rgb(image, colour) for image in _listed(images)]


def require_colour(colour: str) -> None:
    if colour not in ("bgr", "rgb"):
        raise ValueError(f'color must be "bgr" or "rgb"; got {colour!r}.')


def in_rgb(image: OneImage, colour: Colour) -> OneImage:
    """An array as a view (H, W, 3) in RGB. Files and PIL images know their own order."""
    require_colour(colour)
    if not isinstance(image, np.ndarray):
        return image
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)) or not image.size:
        raise ValueError(f"{EXPECTED}; got a {image.dtype} array of shape {image.shape}.")
    if image.shape[2:] != (3,):
        return np.broadcast_to(image.reshape(*image.shape[:2], 1), (*image.shape[:2], 3))
    return image[..., ::-1] if colour == "bgr" else image


def as_array(image: OneImage, colour: Colour) -> np.ndarray:
    """RGB uint8 (H, W, 3). Of an array it is a view."""
    image = in_rgb(image, colour)
    return image if isinstance(image, np.ndarray) else np.asarray(read_image(image))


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


def read_image(image: OneImage) -> Image.Image:
    """One image in RGB, as a viewer shows it: upright, 8 bits deep, with white behind what is transparent."""
    if isinstance(image, np.ndarray):
        return Image.fromarray(np.asarray(in_rgb(image, "rgb")))
    if isinstance(image, Image.Image):
        return _as_displayed(image)
    if not isinstance(image, str | os.PathLike):
        raise TypeError(f"{EXPECTED}; got a sequence that holds {type(image).__name__}.")
    try:
        with Image.open(image) as file:
            return _as_displayed(file)
    except FileNotFoundError:
        raise FileNotFoundError(f"There is no image or folder at {image}.") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"Cannot read the image {image}: {error}") from error


def _as_displayed(image: Image.Image) -> Image.Image:
    if 0 in image.size or image.mode == "F":
        raise ValueError(f"Expected an image of 8 or 16 bits with some area; got mode {image.mode}, size {image.size}.")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Pillow would clip 16 bits instead of scaling them
        values = np.asarray(image)
        # Infrared cameras store 10, 12 or 14 bits in such files, and do not say so.
        bits = next((bits for bits in (8, 10, 12, 14) if values.max() < 2**bits), 16)
        image = Image.fromarray((values * (255 / (2**bits - 1))).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def read_batch(images: Sequence[OneImage], size: Size) -> torch.Tensor:
    """RGB uint8 (N, 3, *size), channels last in memory."""
    return _stacked(_resized(image, size) for image in images)


def read_batches(batches: Iterable[Sequence[OneImage]], size: Size) -> Iterator[torch.Tensor]:
    """Yield what `read_batch` gives for each, while threads decode the next."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        jobs = (pool.map(_resized, opened(batch), repeat(size)) for batch in batches)
        yield from map(_stacked, prefetched(jobs, 1))


def prefetched(jobs: Iterable[T], count: int) -> Iterator[T]:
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
