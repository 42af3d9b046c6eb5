"""The few crops that are kept of each tracklet."""

import io

import numpy as np
from PIL import Image

from reid_zoo.matching.tracklet import Thumbnail, Tracklet

SIZE = (96, 192)  # at most; enough to embed them again
KEPT, APART = 3, 1.0  # and the seconds between two, which would otherwise show the same
BETTER = 1.15
CUT_OFF = 0.3  # what a box counts for that touches the frame's edge


def quality_of(box: np.ndarray, size: tuple[int, ...], clear: float, score: float) -> float:
    """High for a whole person in plain view, who is neither a sliver nor tiny."""
    width, height = box[2:] - box[:2]
    whole = 1 if (box[:2] > 2).all() and (box[2:] < np.array(size[1::-1]) - 2).all() else CUT_OFF
    return float(clear * whole * min(1, max(0.5, score)) * min(1, 4 * width / height) * min(height, SIZE[1]) ** 0.5)


def offer_thumbnail(tracklet: Tracklet, crop: np.ndarray, time: float, quality: float) -> None:
    """Keep it if there is room, or in the place of a worse one."""
    kept = tracklet.thumbnails
    rivals = [one for one in kept if abs(one.time - time) < APART] or (kept if len(kept) >= KEPT else [])
    if rivals and quality < BETTER * min(rivals).quality:
        return
    (image := Image.fromarray(crop)).thumbnail(SIZE)
    image.save(encoded := io.BytesIO(), "jpeg", quality=88)
    if rivals:
        kept.remove(min(rivals))
    kept.append(Thumbnail(quality, time, encoded.getvalue()))
