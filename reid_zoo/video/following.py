"""Short, pure tracks in one camera. A track ends at the first doubt; joining them again is the linker's job."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from reid_zoo.evaluation.distances import cosine_of
from reid_zoo.io.images import Colour, OneImage
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.video.detection import NO_HINT, Detections

LONGEST_GAP = 1.1  # seconds
JITTER, SPEED = 0.25, 1.0  # how far a box may be from where it was expected, in its heights: at once, and each second
GROWTH = 1.6  # by which its height may change
DISTANCE_COST, HINT_BONUS, LEAD = 0.6, 0.2, 0.1  # on the scale of cosines
RECENT = 0.4  # weight of the latest crop in what a track looks like now
HIDDEN_WEIGHT = 0.05


@dataclass(eq=False)
class Track:
    camera: str
    total: np.ndarray  # of its embeddings, each weighted by how much of its box was in plain view
    recent: np.ndarray
    weight: float = 0.0
    clear: float = 0.0  # the weight of the latest
    hint: int = NO_HINT
    times: list[float] = field(default_factory=list)
    boxes: list[np.ndarray] = field(default_factory=list)
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))  # of its centre, in pixels a second

    @property
    def mean(self) -> np.ndarray:
        return self.total / self.weight

    def extend(self, time: float, box: np.ndarray, embedding: np.ndarray, weight: float, hint: int) -> None:
        if self.times and time > self.times[-1]:  # a coarse clock may not have moved
            step = (centres(box) - centres(self.boxes[-1])) / (time - self.times[-1])
            self.velocity = step if len(self.times) == 1 else (self.velocity + step) / 2
        recent = self.recent + RECENT * weight * (embedding - self.recent)
        self.recent, self.total = recent / np.linalg.norm(recent), self.total + weight * embedding
        self.weight, self.clear, self.hint = self.weight + weight, weight, hint
        self.times.append(time)
        self.boxes.append(box)


class Follower:
    """Continues a track only while place and appearance agree, and no other box or track comes close."""

    def __init__(self, model: ReIDModel, camera: str) -> None:
        if model.threshold is None or not model.adaptable:
            raise ValueError(
                f"Tracking takes a deep model with a threshold, which `calibrate` sets; got {model.title}."
            )
        self.model, self.camera, self.alike = model, camera, cosine_at(model, 0)
        self.open: list[Track] = []

    def update(self, time: float, found: Detections, embeddings: torch.Tensor, step: float) -> list[Track | None]:
        """The track of each box, or None if it shows nobody. Frames come every `step` seconds."""
        patience = max(LONGEST_GAP, 2.1 * step)  # one detection may always be missed
        self._close({track for track in self.open if not 0 <= time - track.times[-1] <= patience})
        rows = np.flatnonzero(~self.model.shows_nobody(embeddings).numpy())
        boxes, hints, vectors = found.boxes[rows], found.hints[rows], embeddings.numpy()[rows]
        continued = self._continued(time, boxes, hints, vectors) if self.open and len(rows) else {}
        tracks: list[Track | None] = [None] * len(embeddings)
        for number, weight in enumerate(visibility(boxes).tolist()):
            if (track := continued.get(number)) is None:
                self.open.append(track := Track(self.camera, np.zeros_like(vectors[number]), vectors[number]))
            track.extend(time, boxes[number], vectors[number], weight, int(hints[number]))
            tracks[rows[number]] = track
        return tracks

    def _continued(self, time: float, boxes: np.ndarray, hints: np.ndarray, vectors: np.ndarray) -> dict[int, Track]:
        last = np.stack([track.boxes[-1] for track in self.open])
        gaps = np.array([[time - track.times[-1]] for track in self.open])
        expected = centres(last) + gaps * np.stack([track.velocity for track in self.open])
        before, now = heights(last)[:, None], heights(boxes)
        away = np.linalg.norm(expected[:, None] - centres(boxes), axis=2) / np.maximum(before, now)
        alike = np.stack([track.recent for track in self.open]) @ vectors.T
        agreed = hinted(np.array([[track.hint] for track in self.open]), hints)

        near = (away < JITTER + SPEED * gaps) & (np.maximum(before / now, now / before) < GROWTH)
        scores = np.where(
            (near | (agreed > 0)) & (alike > self.alike), alike - DISTANCE_COST * away + HINT_BONUS * agreed, -np.inf
        )
        continued, ended = {}, set()
        while np.isfinite(best := scores.max()):
            row, column = map(int, np.unravel_index(scores.argmax(), scores.shape))
            scores[row, column] = -np.inf
            if best - max(scores[row].max(), scores[:, column].max()) > LEAD:
                continued[column] = self.open[row]
            else:
                ended.add(self.open[row])
            scores[row], scores[:, column] = -np.inf, -np.inf
        self._close(ended)
        return continued

    def _close(self, tracks: set[Track]) -> None:
        self.open = [track for track in self.open if track not in tracks]
        for track in tracks:
            track.recent = track.total  # it is not needed again, and would double the memory


def embedded(model: ReIDModel, frame: OneImage, boxes: np.ndarray, colour: Colour, camera: str) -> torch.Tensor:
    """An adapted model is told the camera if it knows it."""
    return model.embed_boxes(frame, boxes, colour, camera=camera if camera in model.cameras else None)


def cosine_at(model: ReIDModel, decades: float) -> float:
    """What strangers' crops reach 10^`decades` times more seldom than the model's threshold."""
    distance = max(0.0, (model.threshold or 0) - decades * model.record.calibration.get("slope", 0))
    return cosine_of(distance)


def hinted(first: Any, second: Any) -> Any:
    """1 where another tracker took the two for one, -1 where for two, and 0 where it said nothing."""
    return ((first != NO_HINT) & (second != NO_HINT)) * np.where(first == second, 1, -1)


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def heights(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 3] - boxes[..., 1], 1)


def visibility(boxes: np.ndarray) -> np.ndarray:
    """For each box, from 1 down to `HIDDEN_WEIGHT` as others cover it. Whoever's feet are lower is in front."""
    shared = (
        (np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])).clip(0).prod(2)
    )
    in_front = boxes[:, 3] > boxes[:, None, 3]
    covered = (shared * in_front).sum(axis=1) / (boxes[:, 2:] - boxes[:, :2]).prod(axis=1).clip(1)
    return np.maximum((1 - covered.clip(0, 1)) ** 2, HIDDEN_WEIGHT)
