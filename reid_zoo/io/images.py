"""Finding images, and reading one as a viewer shows it."""

import logging
import os
from collections.abc import Iterator
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from reid_zoo.files import StrPath

Colour = Literal["bgr", "rgb"]
Size = tuple[int, int]  # height, width
OneImage = StrPath | Image.Image | np.ndarray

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
