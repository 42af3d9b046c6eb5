"""Predicted boxes for people who have just gone behind somebody else."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from reid_zoo.io.detections import NO_ID, Detections, areas, centres, intersections

LONGEST_COAST = 1.1  # seconds
MIN_COVER = 0.5  # of a predicted box, by a detected one; with less, they should have been seen


class Sighting(NamedTuple):
    time: float
    box: np.ndarray
    velocity: np.ndarray  # of its centre, in pixels a second


class Coasting:
    """In one camera, each person goes on at their last speed."""

    def __init__(self) -> None:
        self.latest: dict[int, Sighting] = {}

    def __call__(self, found: Detections, time: float, size: tuple[int, ...], known: Container[int]) -> Detections:
        """`found`, and after them those of the `known` people who are hidden, with a score of 0."""
        recent = {n: one for n, one in self.latest.items() if abs(time - one.time) <= LONGEST_COAST and n in known}
        seen = {n: box for n, box in zip(found.people.tolist(), found.boxes, strict=True) if n != NO_ID}
        self.latest = recent | {n: _sighting(time, box, recent.get(n)) for n, box in seen.items()}
        missing = {n: one for n, one in recent.items() if n not in seen}
        boxes = [one.box + np.tile((time - one.time) * one.velocity, 2) for one in missing.values()]
        expected = Detections.of(boxes, 0, list(missing))
        covers = intersections(expected.boxes, found.boxes).max(axis=1, initial=0) / areas(expected.boxes).clip(1)
        hidden = expected[covers >= MIN_COVER]
        return Detections(
            np.concatenate([found.boxes, hidden.boxes.clip(0, size[1::-1] * 2)]),
            np.concatenate([found.scores, hidden.scores]),
            np.concatenate([found.people, hidden.people]),
        )


def _sighting(time: float, box: np.ndarray, before: Sighting | None) -> Sighting:
    if before is None or before.time == time:
        return Sighting(time, box.copy(), np.zeros(2))
    velocity = (centres(box) - centres(before.box)) / (time - before.time)
    return Sighting(time, box.copy(), (velocity + before.velocity) / 2)
