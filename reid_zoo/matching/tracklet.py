"""One person's unbroken way through one camera."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from reid_zoo.io.detections import NO_ID, centres, lengths

JITTER, SPEED = 0.25, 1.0  # how far a box may be from where it was expected, in its lengths: at once, and each second
CONFIRMED = 2.5  # the `presence` from which a tracklet says whom it shows
STILL = 0.3  # of its length, by which somebody who stands still may seem to move
HANDOVER = {True: 2.0, False: 0.45}  # seconds, by whether the two are at one place
LONGEST_OCCLUSION = 3.0  # seconds for which somebody may be hidden and still carry on
SMALL_BOX = 64  # pixels; a smaller one jitters no less
MOSTLY = 0.7


class Thumbnail(NamedTuple):
    quality: float
    time: float
    jpeg: bytes


@dataclass(eq=False)
class Tracklet:
    """Its boxes, in the frames that were looked at, and the sum of its embeddings.

    Every box counts towards `presence`, and only one that was embedded towards `total` and `weight`. Each counts by
    how much of it was in plain view.
    """

    camera: str
    total: np.ndarray
    weight: float = 0.0
    presence: float = 0.0
    nobody: float = 0.0  # the part of `weight` that the model or the detector took for background
    seconds: float = 0.0
    hint: int = NO_ID  # the number that another tracker gave its latest box
    frames: list[int] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    boxes: list[np.ndarray] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    thumbnails: list[Thumbnail] = field(default_factory=list)
    moved: bool = False
    recording: int = 0  # two files of a camera may overlap in time, and then show the same people
    id: int | None = None  # in a site

    @property
    def mean(self) -> np.ndarray:
        """The product of two tracklets' means is the mean cosine between their crops."""
        return self.total / self.weight

    @property
    def is_confirmed(self) -> bool:
        return self.presence >= CONFIRMED

    @property
    def is_background(self) -> bool:
        """A person who lies or is tilted may look like nobody to the model, but background does not move."""
        return self.nobody > MOSTLY * self.weight and not self.moved

    def extend(self, frame: int, time: float, box: np.ndarray, score: float) -> None:
        if self.boxes and not self.moved:
            self.moved = math.dist(centres(box), centres(self.boxes[0])) > STILL * max(SMALL_BOX, float(lengths(box)))
        self.frames.append(frame)
        self.times.append(time)
        self.boxes.append(box)
        self.scores.append(score)


def travel_ratio(first: Tracklet, second: Tracklet) -> float:
    """The way from the end of the first to the start of the second, as a share of what can be walked meanwhile.

    It is infinite if they were seen at once. Where people cross, though, a tracklet may stray onto another person for a
    moment while its own goes on in a new one. Such a handover says neither, and gives 1.
    """
    gap, end, start = second.times[0] - first.times[-1], first.boxes[-1], second.boxes[0]
    length = float(lengths(np.stack([start, end])).max())
    way = math.dist(centres(start), centres(end)) / length / (JITTER + SPEED * abs(gap))
    if gap > 0:
        return way
    outside = min(second.times[0] - first.times[0], second.times[-1] - first.times[-1])
    return 1 if -gap <= HANDOVER[way < 1] and outside > -gap else math.inf


def hint_agreement(first: np.ndarray | int, second: np.ndarray | int) -> np.ndarray:
    """1 where another tracker took the two for one, -1 where for two, and 0 where it said nothing."""
    return np.asarray(((first != NO_ID) & (second != NO_ID)) * np.where(first == second, 1, -1))
