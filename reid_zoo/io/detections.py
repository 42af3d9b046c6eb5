"""The people in one frame."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

NO_ID = -1


@dataclass(eq=False)
class Detections:
    """Boxes (N, 4) as left, top, right and bottom in pixels, with a score (N,) for each.

    `people` (N,) are the numbers that a tracker gave them, or -1.
    """

    boxes: np.ndarray
    scores: np.ndarray
    people: np.ndarray

    @classmethod
    def of(cls, boxes: Any = (), scores: Any = 1.0, people: Any = NO_ID) -> Self:
        """Build them from anything like arrays. One score or number stands for all boxes."""
        corners = np.asarray(boxes, np.float64).reshape(-1, 4)
        return cls(corners, np.full(len(corners), scores, np.float64), np.full(len(corners), people, np.int64))

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, boxes=self.boxes[rows], scores=self.scores[rows], people=self.people[rows])

    def suppressed(self, overlap: float) -> Self:
        """Non-maximum suppression: drop the boxes that overlap a better one by more than this. The order is kept."""
        import torch  # which takes a second, and what only reads a site does without it
        from torchvision.ops import nms

        return self[np.sort(nms(torch.from_numpy(self.boxes), torch.from_numpy(self.scores), overlap).numpy())]


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def lengths(boxes: np.ndarray) -> np.ndarray:
    """The longer side, which is a person's height whether they stand or lie."""
    return np.maximum((boxes[..., 2:] - boxes[..., :2]).max(axis=-1), 1)


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1)


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The areas (N, M) that boxes (N, 4) and (M, 4) share. torchvision takes ten times as long for a frame's few."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    return sides.clip(0).prod(axis=2)


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union (N, M)."""
    shared = intersections(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-9)
