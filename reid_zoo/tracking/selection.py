"""Which boxes are worth embedding. It goes by places and a few pixels alone, so many frames can be embedded at once."""

from typing import NamedTuple

import numpy as np

from reid_zoo.io.detections import Detections, box_iou
from reid_zoo.io.frames import Frame
from reid_zoo.matching.tracklet import hint_agreement

UNKNOWN = -1
MIN_MARGIN = 0.4  # by which a box must overlap its predecessor more than any rival does
FIRST_CROPS = 2  # that are embedded in a row
EARLY, REST = 0.5, 0.25  # seconds between crops: this long, or this share of how long the person has been followed
LONGEST_REST, LONGEST_STEP = 1.0, 0.55
OTHER_COLOURS = 22  # grey levels by which the bands of a crop must differ on average to count as news
BANDS, SAMPLES = 4, 6


class Selected(NamedTuple):
    previous: np.ndarray  # for each box the row that surely shows the same person in the frame before, or `UNKNOWN`
    wanted: np.ndarray  # whether to embed it


class CropSelection:
    """A box is skipped while it plainly continues one that was embedded a moment ago, and its colours stay the same."""

    def __init__(self) -> None:
        self.found, self.time = Detections.of(), 0.0
        self.velocities, self.colours = np.empty((0, 4)), np.empty((0, BANDS, 3))
        self.crops, self.began, self.embedded = np.empty(0, int), np.empty(0), np.empty(0)

    def __call__(self, frame: Frame, found: Detections) -> Selected:
        step = frame.time - self.time
        if found is self.found:  # nothing has changed
            self.time, self.velocities = frame.time, 0 * self.velocities
            return Selected(np.arange(len(found)), np.zeros(len(found), bool))
        colours = _colours(frame.pixels, found.boxes) if len(found) else np.empty((0, BANDS, 3))
        previous = self._predecessors(found, step)
        known = previous != UNKNOWN

        def carried(values: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
            otherwise[known] = values[previous[known]]
            return otherwise

        crops, now = carried(self.crops, np.zeros(len(found), int)), np.full(len(found), frame.time)
        began = carried(self.began, now.copy())
        embedded = carried(self.embedded, now.copy())
        before = carried(self.colours, colours.copy())
        rest = (REST * (now - began)).clip(EARLY, LONGEST_REST)
        wanted = (
            (crops < FIRST_CROPS)
            | (now - embedded > rest)
            | (np.abs(colours - before).mean(axis=(1, 2)) > OTHER_COLOURS)
        )
        self.velocities = (found.boxes - carried(self.found.boxes, found.boxes.copy())) / (step or 1)
        self.crops, self.began, self.embedded = crops + wanted, began, np.where(wanted, now, embedded)
        self.found, self.time, self.colours = found, frame.time, np.where(wanted[:, None, None], colours, before)
        return Selected(previous, wanted)

    def _predecessors(self, found: Detections, step: float) -> np.ndarray:
        if not (len(found) and len(self.found) and abs(step) <= LONGEST_STEP):
            return np.full(len(found), UNKNOWN)
        # The centre's speed alone, as a box's sides swing with each stride.
        moved = step * np.tile(self.velocities[:, :2] + self.velocities[:, 2:], 2) / 2
        shares = box_iou(found.boxes, self.found.boxes + moved)
        rows, best = np.arange(len(found)), shares.argmax(axis=1)
        rivals = np.maximum(shares[:, best].T * (1 - np.eye(len(found))), 0).max(axis=1)
        own, shares[rows, best] = shares[rows, best], 0
        sure = (own - np.maximum(rivals, shares.max(axis=1)) >= MIN_MARGIN) & (
            hint_agreement(found.people, self.found.people[best]) >= 0
        )
        return np.where(sure, best, UNKNOWN)


def _colours(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The mean colours (N, BANDS, 3) down the middle of each box."""
    down, across = np.linspace(0.1, 0.9, BANDS * SAMPLES), np.linspace(0.3, 0.7, SAMPLES)
    rows = (boxes[:, 1:2] + (boxes[:, 3:4] - boxes[:, 1:2]) * down).astype(int).clip(0, len(pixels) - 1)
    columns = (boxes[:, :1] + (boxes[:, 2:3] - boxes[:, :1]) * across).astype(int).clip(0, pixels.shape[1] - 1)
    return pixels[rows[:, :, None], columns[:, None]].reshape(len(boxes), BANDS, -1, 3).mean(axis=2)
