"""The people in a query, which may be a crop of one or a whole photo."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch

from reid_zoo.io.boxes import crops_in
from reid_zoo.io.detections import Detections, areas
from reid_zoo.io.images import OneImage, as_array
from reid_zoo.tracking.detectors import PersonDetector

UPRIGHT, TALLEST_CROP = 1.7, 512  # a picture of this shape, up to this height, is a crop without a look
SMALL = 256  # and so is one of up to this size in which nobody is detected
FILLS = 0.4  # of a picture's area

log = logging.getLogger(__name__)


class QueryCrop(NamedTuple):
    picture: OneImage
    image: OneImage  # that picture itself, or a crop of it
    box: list[float] | None = None  # where in a photo

    def about(self) -> dict[str, Any]:
        """The query's file and box, as JSON values."""
        return {"query": str(self.picture)} | ({} if self.box is None else {"box": self.box})


def people_in_pictures(pictures: Sequence[OneImage], device: torch.device | None = None) -> list[QueryCrop]:
    """Crops as they are, and each person in a photo, from left to right. Arrays are RGB."""
    detecting = cache(lambda: PersonDetector(device=device))
    found = [_people_in(picture, lambda pixels: detecting().whole(pixels)) for picture in pictures]
    empty = [
        one if isinstance(one, str | os.PathLike) else "a picture"
        for one, own in zip(pictures, found, strict=True)
        if not own
    ]
    if empty and not any(found):
        raise ValueError(
            f"Nobody was found in {empty[0]}. If somebody is there, cut them out and search with that crop."
        )
    for name in empty:
        log.warning("Nobody was found in %s.", name)
    return [one for own in found for one in own]


def _people_in(picture: OneImage, detect: Callable[[np.ndarray], Detections]) -> list[QueryCrop]:
    pixels = as_array(picture, "rgb")
    height, width = pixels.shape[:2]
    if UPRIGHT * width <= height <= TALLEST_CROP:
        return [QueryCrop(picture, picture)]
    boxes, tall = detect(pixels).boxes, height > 1.3 * width
    if len(boxes) and tall and areas(boxes).max() > FILLS * height * width:
        return [QueryCrop(picture, picture)]
    if not len(boxes) and (max(height, width) <= SMALL or height >= 2 * width):
        return [QueryCrop(picture, picture)]
    boxes = boxes[boxes[:, 0].argsort()]
    crops = zip(crops_in(pixels, boxes, "rgb"), boxes.round(1).tolist(), strict=True)
    return [QueryCrop(picture, crop, box) for crop, box in crops if crop.size]
