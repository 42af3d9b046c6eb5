"""From tracks in a few frames a second to each person's box in every frame, and to their visits."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from reid_zoo.video.following import JITTER, SPEED, Track, centres, heights

BRIDGED = 3.0  # seconds for which somebody who is hidden keeps a box
ONE_VISIT = 5.0  # seconds for which somebody may be out of sight within a visit


class Visit(NamedTuple):
    person: int
    camera: str
    start: float  # seconds from that camera's first frame
    end: float


def every_frame(
    tracks: Sequence[Track], people: Sequence[int], times: np.ndarray, sampled: Sequence[int]
) -> np.ndarray:
    """Rows (N, 6) of frame, person, left, top, width and height for one camera, whose frames are at `times`."""
    rows, looked_at = [np.empty((0, 6))], times[np.array(sampled, int) - 1]
    # Each frame that was looked at stands for those that are nearer to it than to the next.
    edges = np.concatenate([[0], times.searchsorted((looked_at[1:] + looked_at[:-1]) / 2, "right"), [len(times)]])
    by_person = defaultdict(list)
    for track, person in zip(tracks, people, strict=True):
        by_person[person].append(track)
    for person, own in by_person.items():
        for run in _unbroken(sorted(own, key=lambda track: track.times[0])):
            seen, boxes = np.concatenate([t.times for t in run]), np.concatenate([t.boxes for t in run])
            first, last = looked_at.searchsorted(seen[[0, -1]])
            frames = np.arange(edges[first], edges[last + 1])
            left, top, right, bottom = (np.interp(times[frames], seen, side) for side in boxes.T)
            rows.append(np.stack([frames + 1, np.full(len(frames), person), left, top, right - left, bottom - top], 1))
    joined = np.concatenate(rows)
    return joined[np.lexsort((joined[:, 1], joined[:, 0]))]


def visits_in(camera: str, rows: np.ndarray, times: np.ndarray) -> list[Visit]:
    """From the rows of `every_frame`."""
    order = np.lexsort((rows[:, 0], rows[:, 1]))
    people, seen = rows[order, 1].astype(int), times[rows[order, 0].astype(int) - 1]
    breaks = np.flatnonzero((np.diff(people) != 0) | (np.diff(seen) > ONE_VISIT)) + 1
    spans = pairwise([0, *breaks.tolist(), len(rows)]) if len(rows) else ()
    return [Visit(int(people[start]), camera, float(seen[start]), float(seen[stop - 1])) for start, stop in spans]


def strides(first: Track, second: Track) -> float:
    """The way from the end of the first to the start of the second, as a share of what can be walked meanwhile."""
    gap, end, start = second.times[0] - first.times[-1], first.boxes[-1], second.boxes[0]
    if gap <= 0:
        return math.inf
    return math.dist(centres(start), centres(end)) / float(max(heights(start), heights(end))) / (JITTER + SPEED * gap)


def _unbroken(tracks: list[Track]) -> Iterator[list[Track]]:
    run = tracks[:1]
    for earlier, track in pairwise(tracks):
        if track.times[0] - earlier.times[-1] > BRIDGED or strides(earlier, track) > 1:
            yield run
            run = []
        run.append(track)
    yield run
