"""Short, pure tracklets in one camera. One ends at the first doubt; joining them again is the linker's job."""

from dataclasses import dataclass, field

import numpy as np

from reid_zoo.io.detections import Detections, areas, centres, intersections, lengths
from reid_zoo.io.frames import Frame
from reid_zoo.matching.linker import HINT_BONUS
from reid_zoo.matching.rule import CLEAR_BOX_RATE, NEXT_BOX_RATE, Rule
from reid_zoo.matching.tracklet import CONFIRMED, JITTER, SPEED, Tracklet, hint_agreement

BRIEF_GAP, LONGEST_GAP = 0.6, 1.1  # seconds
LONGEST_STEP = 2.0  # seconds between frames, from which tracklets break, and a single crop must say whom it shows
GROWTH = 1.6  # by which a box's length may change
DISTANCE_COST, MIN_MARGIN = 0.6, 0.1  # on the scale of cosines
RECENT = 0.4  # weight of the latest crop in what a tracklet looks like now
HIDDEN_WEIGHT = 0.05


@dataclass
class EmbeddedCrop:
    """What the model made of a box."""

    embedding: np.ndarray
    shows_nobody: bool = False


@dataclass(eq=False)
class OpenTracklet:
    """A tracklet that may still go on."""

    tracklet: Tracklet
    recent: np.ndarray
    clear: float = 1.0  # the `visibility` of its latest crop
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))  # of its centre, in pixels a second


class Association:
    """Continues a tracklet only while place and appearance agree, and no other box or tracklet comes close."""

    def __init__(self, rule: Rule, camera: str) -> None:
        self.camera, self.alike = camera, (rule.cosine(NEXT_BOX_RATE), rule.cosine(CLEAR_BOX_RATE))
        self.open: list[OpenTracklet] = []
        self.latest: list[OpenTracklet | None] = []  # of each box of the frame before

    def update(
        self, frame: Frame, found: Detections, crops: dict[int, EmbeddedCrop], previous: np.ndarray, step: float
    ) -> tuple[list[Tracklet | None], list[Tracklet]]:
        """The tracklet of each box, and those that have ended. Frames come every `step` seconds.

        A box has one of the `crops`, or else goes on from its `previous` row. With neither, it gets no tracklet.
        """
        patience = max(LONGEST_GAP, 2.1 * min(step, LONGEST_STEP))  # one detection may always be missed
        given = {
            row: self.latest[before] for row, before in enumerate(previous.tolist()) if before >= 0 and row not in crops
        }
        taken = set(given.values())
        rivals = [one for one in self.open if one not in taken and abs(frame.time - one.tracklet.times[-1]) <= patience]
        rows, clear = list(crops), visibility(found.boxes)
        if rivals and rows:
            vectors = np.stack([crop.embedding for crop in crops.values()])
            continued, rivals = self._continued(rivals, frame.time, found[rows], vectors, clear[rows])
            given |= {rows[column]: one for column, one in continued.items()}
        for row, crop in crops.items():
            given.setdefault(row, OpenTracklet(Tracklet(self.camera, np.zeros_like(crop.embedding)), crop.embedding))
        self.latest = [given.get(row) for row in range(len(found))]
        for row, one in enumerate(self.latest):
            if one is not None:
                _extend(one, frame, found[row], crops.get(row), float(clear[row]), step)
        going_on = dict.fromkeys([*rivals, *filter(None, self.latest)])
        ended, self.open = [one.tracklet for one in self.open if one not in going_on], list(going_on)
        return [None if one is None else one.tracklet for one in self.latest], ended

    def _continued(
        self, candidates: list[OpenTracklet], time: float, found: Detections, vectors: np.ndarray, clear: np.ndarray
    ) -> tuple[dict[int, OpenTracklet], list[OpenTracklet]]:
        """The tracklet that each box continues, and all that stay open."""
        last = np.stack([one.tracklet.boxes[-1] for one in candidates])
        gaps = np.array([[time - one.tracklet.times[-1]] for one in candidates])
        expected = centres(last) + gaps * np.stack([one.velocity for one in candidates])
        before, now = lengths(last)[:, None], lengths(found.boxes)
        away = np.linalg.norm(expected[:, None] - centres(found.boxes), axis=2) / np.maximum(before, now)
        alike = np.stack([one.recent for one in candidates]) @ vectors.T
        agreed = hint_agreement(np.array([[one.tracklet.hint] for one in candidates]), found.people)

        near = (away < JITTER + SPEED * np.abs(gaps)) & (np.maximum(before / now, now / before) < GROWTH)
        plain = np.minimum(np.array([[one.clear] for one in candidates]), clear) * (np.abs(gaps) < BRIEF_GAP)
        allowed = (near | (agreed > 0)) & (alike > np.interp(plain, (0.5, 1), self.alike))
        scores = np.where(allowed, alike - DISTANCE_COST * away + HINT_BONUS * agreed, -np.inf)
        continued, doubtful = {}, set()
        while np.isfinite(best := scores.max()):
            row, column = map(int, np.unravel_index(scores.argmax(), scores.shape))
            scores[row, column] = -np.inf
            if best - max(scores[row].max(), scores[:, column].max()) > MIN_MARGIN:
                continued[column] = candidates[row]
            else:
                doubtful.add(candidates[row])
            scores[row], scores[:, column] = -np.inf, -np.inf
        return continued, [one for one in candidates if one not in doubtful]


def visibility(boxes: np.ndarray) -> np.ndarray:
    """For each box, from 1 down to `HIDDEN_WEIGHT` as others cover it. Whoever's feet are lower is in front."""
    covered = (intersections(boxes, boxes) * (boxes[:, 3] > boxes[:, None, 3])).sum(axis=1) / areas(boxes).clip(1)
    return np.maximum((1 - covered.clip(0, 1)) ** 2, HIDDEN_WEIGHT)


def _extend(
    one: OpenTracklet, frame: Frame, found: Detections, crop: EmbeddedCrop | None, clear: float, step: float
) -> None:
    tracklet, box = one.tracklet, found.boxes
    if tracklet.times and (gap := frame.time - tracklet.times[-1]):  # a coarse clock may not have moved
        velocity = (centres(box) - centres(tracklet.boxes[-1])) / gap
        one.velocity = velocity if len(tracklet.times) == 1 else (one.velocity + velocity) / 2
    tracklet.extend(frame.number, frame.time, box, float(found.scores))
    tracklet.hint, tracklet.seconds = int(found.people), tracklet.seconds + step
    tracklet.presence += clear * max(1, min(2 * CONFIRMED, CONFIRMED * step / (0.8 * LONGEST_STEP)))
    if crop is not None:
        recent = one.recent + RECENT * clear * (crop.embedding - one.recent)
        one.clear = clear
        one.recent, tracklet.total = recent / np.linalg.norm(recent), tracklet.total + clear * crop.embedding
        tracklet.weight, tracklet.nobody = tracklet.weight + clear, tracklet.nobody + clear * crop.shows_nobody
