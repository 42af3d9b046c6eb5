"""From tracklets in a few frames a second to each person's box in every frame."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from reid_zoo.matching.tracklet import LONGEST_OCCLUSION, Tracklet, travel_ratio


def spans(times: np.ndarray, sampled: Sequence[int]) -> np.ndarray:
    """For each frame's number that was looked at, the first and last that it stands for: those nearest to it."""
    numbers = np.array(sampled, int)
    looked_at, table = times[numbers - 1], np.zeros((len(times) + 1, 2), int)
    edges = np.concatenate([[0], times.searchsorted((looked_at[1:] + looked_at[:-1]) / 2, "right"), [len(times)]])
    table[numbers] = np.stack([edges[:-1] + 1, edges[1:]], axis=1)
    return table


def every_frame(
    tracklets: Sequence[Tracklet], people: Sequence[int], times: np.ndarray, sampled: Sequence[int]
) -> np.ndarray:
    """Rows (N, 7) of frame, person, left, top, width, height and score, for a recording with frames at `times`."""
    rows, stands_for, by_person = [np.empty((0, 7))], spans(times, sampled), defaultdict(list)
    for tracklet, person in zip(tracklets, people, strict=True):
        by_person[person].append(tracklet)
    for person, own in by_person.items():
        for run in _unbroken(sorted(own, key=lambda one: one.frames[0])):
            seen, first = np.unique(np.concatenate([one.frames for one in run]), return_index=True)
            values = np.concatenate([np.c_[one.boxes, one.scores] for one in run])[first]
            frames = np.arange(stands_for[seen[0], 0], stands_for[seen[-1], 1] + 1)
            left, top, right, bottom, score = (np.interp(times[frames - 1], times[seen - 1], part) for part in values.T)
            rows.append(
                np.stack([frames, np.full(len(frames), person), left, top, right - left, bottom - top, score], 1)
            )
    joined = np.concatenate(rows)
    return joined[np.lexsort((joined[:, 1], joined[:, 0]))]


def _unbroken(tracklets: list[Tracklet]) -> Iterator[list[Tracklet]]:
    run = tracklets[:1]
    for earlier, one in pairwise(tracklets):
        # Two that overlap are one person only by the user's word.
        if one.times[0] - earlier.times[-1] > LONGEST_OCCLUSION or 1 < travel_ratio(earlier, one) < np.inf:
            yield run
            run = []
        run.append(one)
    yield run
