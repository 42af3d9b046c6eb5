"""The one loop from a camera's frames and boxes to its tracklets."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np
import torch.nn.functional as F

from reid_zoo.io.batches import prefetched
from reid_zoo.io.boxes import crops_in
from reid_zoo.io.detections import Detections, box_iou
from reid_zoo.io.frames import Frame
from reid_zoo.io.images import OneImage
from reid_zoo.matching.rule import Rule
from reid_zoo.matching.tracklet import Tracklet
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.tracking.association import Association, EmbeddedCrop, visibility
from reid_zoo.tracking.selection import CropSelection
from reid_zoo.tracking.thumbnails import offer_thumbnail, quality_of

DUPLICATE_IOU, NEARBY_IOU = 0.8, 0.1  # the overlaps from which two boxes are of one person, and are at one place
FRAMES_AT_ONCE, PIXELS_AT_ONCE = 32, 35_000_000
GROWING_BATCHES = 3  # each twice the one before, since the cores wait while the first is decoded


class Step(NamedTuple):
    """What became of one frame."""

    tracklets: list[Tracklet | None]  # of each box
    ended: list[Tracklet]
    embedded: int


def rule_for(model: ReIDModel) -> Rule:
    if not model.adaptable or (rule := Rule.of(model)) is None:
        raise ValueError(f"Tracking takes a deep model with a threshold, which `calibrate` sets; got {model.title}.")
    return rule


class TrackingLoop:
    """Embeds the boxes that can tell something new, and associates all. An adapted model is told the camera."""

    def __init__(self, model: ReIDModel, camera: str, thumbnails: bool = True) -> None:
        self.model, self.thumbnails = model.for_camera(camera if camera in model.cameras else None), thumbnails
        self.selection, self.association = CropSelection(), Association(rule_for(model), camera)
        self._given, self._rows, self._usable = Detections.of(), np.empty(0, int), Detections.of()

    @property
    def open(self) -> list[Tracklet]:
        return [one.tracklet for one in self.association.open]

    def update(
        self, frames: Sequence[Frame], detections: Sequence[Detections], step: float, sure_score: float = -np.inf
    ) -> list[Step]:
        """Track some frames in a row, which come every `step` seconds. Larger batches are faster.

        A box under `sure_score` counts as showing nobody, which it must disprove by moving.
        """
        plans, pictures = [], []
        for frame, given in zip(frames, detections, strict=True):
            rows, found = self._usable_of(frame, given)
            previous, wanted = self.selection(frame, found)
            chosen = np.flatnonzero(wanted).tolist()
            pictures += crops_in(frame.pixels, found.boxes[chosen], "rgb") if chosen else []
            plans.append((rows, found, previous, chosen))
        embedded, steps = zip(embed_crops(self.model, pictures), pictures, strict=True), []
        for frame, given, (rows, found, previous, chosen) in zip(frames, detections, plans, strict=True):
            own = {row: next(embedded) for row in chosen}
            for row, (crop, _) in own.items():
                crop.shows_nobody |= found.scores[row] < sure_score
            tracklets, ended = self.association.update(frame, found, {row: own[row][0] for row in own}, previous, step)
            for row, clear in zip(own, visibility(found.boxes)[chosen], strict=True) if self.thumbnails and own else ():
                if (tracklet := tracklets[row]) is not None:
                    quality = quality_of(found.boxes[row], frame.pixels.shape, clear, found.scores[row])
                    offer_thumbnail(tracklet, own[row][1], frame.time, quality)
            by_row = dict(zip(rows.tolist(), tracklets, strict=True))
            steps.append(Step([by_row.get(row) for row in range(len(given))], ended, len(own)))
        return steps

    def _usable_of(self, frame: Frame, given: Detections) -> tuple[np.ndarray, Detections]:
        """The rows that lie in the frame and double no other. The same `Detections` give the very same again."""
        if given is not self._given:
            rows = np.flatnonzero(
                [crop.size for crop in crops_in(frame.pixels, given.boxes, "rgb")] if len(given) else []
            )
            self._rows = rows[_single(given[rows], self._usable)] if len(rows) > 1 else rows
            self._given, self._usable = given, given[self._rows]
        return self._rows, self._usable


def _single(found: Detections, before: Detections) -> np.ndarray:
    """Which boxes double no better one. Where as many people were a moment `before`, one is merely behind another."""
    best = Detections.of(found.boxes, found.scores, np.arange(len(found))).suppressed(DUPLICATE_IOU).people
    now, then = ((box_iou(found.boxes, others.boxes) > NEARBY_IOU).sum(axis=1) for others in (found, before))
    return np.asarray(np.isin(np.arange(len(found)), best) | (now <= then))


def embed_crops(model: ReIDModel, pictures: Sequence[OneImage]) -> list[EmbeddedCrop]:
    if not pictures:
        return []
    rows = model.embed(pictures)
    nobody = model.shows_nobody(rows).tolist()
    if model.marks_nobody:  # whether it is somebody after all shows only later, so each keeps its look
        rows[:, -1] = 1e-6
        rows = F.normalize(rows)
    return list(map(EmbeddedCrop, rows.numpy(), nobody, strict=True))


def in_batches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    """Yield as many frames at once as keep every core busy. The next are decoded meanwhile."""
    remaining = iter(frames)

    def batch(number: int) -> list[Frame]:
        taken: list[Frame] = []
        for frame in remaining:
            taken.append(frame)
            most = min(FRAMES_AT_ONCE, PIXELS_AT_ONCE // taken[0].brightness().size)
            if len(taken) >= max(2, most >> max(0, GROWING_BATCHES - number)):
                break
        return taken

    with ThreadPoolExecutor(1) as reader:
        jobs = prefetched((reader.submit(batch, number) for number in count()), 2)
        yield from takewhile(bool, (job.result() for job in jobs))
