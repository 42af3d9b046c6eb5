"""Joining all cameras' short tracks into people."""

import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import torch

from reid_zoo.adaptation.correction import camera_centres
from reid_zoo.data.samples import numbered
from reid_zoo.matching.groups import Groups
from reid_zoo.metric_learning.linear import group_labels, group_means
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.video.following import HINT_BONUS, Track, centres, cosine_at, heights, hinted
from reid_zoo.video.paths import BRIDGED, strides

DROPPED = -1
SOLID, FULL_WEIGHT = 2.5, 10  # crops in plain view: from which a track says who it shows, and at which it counts fully
# Cuts, in decades from the model's threshold: for two groups' crops, for their means, and for a track that carries on.
CROPS_ALIKE, MEANS_ALIKE, CARRIES_ON = 0.3, 1.7, -0.3
CROWD = 40  # people; among ten times as many, the first two cuts are a decade stricter
WALK_COST = 0.2  # of the farthest that can be walked between two tracks, on the scale of cosines
BRIEF, STILL = 15, 0.3  # a detector's find in fewer frames that moves less than this share of its height is furniture
SURVEYED = 3000  # tracks, from which the crowd's size and the cameras' corrections are judged


def people_of(tracks: Sequence[Track], model: ReIDModel, trusted: Collection[str] = ()) -> np.ndarray:
    """Each track's person, numbered from 0 in the tracks' order, or `DROPPED`. `trusted` cameras had no detector."""
    if not tracks:
        return np.empty(0, int)
    weights = np.array([track.weight for track in tracks])
    solid = weights >= min(SOLID, weights.max())
    neighbours = list(_close_in_time(tracks))
    apart = [(a, b) for a, b, walk in neighbours if walk == math.inf]
    cameras = torch.tensor(numbered(track.camera for track in tracks))

    def grouped(chosen: np.ndarray, crowd: int, corrections: torch.Tensor) -> Groups:
        # What a camera adds to its crops' cosines is taken out of them, and out of the cuts.
        marks, stricter = corrections.square().sum(dim=1), math.log10(max(1, crowd / CROWD))
        mark, means = float(marks[cameras].mean()), np.empty((len(tracks), model.dimensions), np.float32)
        shifts, scales = corrections.numpy(), (1 - marks).rsqrt().numpy()
        for number, camera in enumerate(cameras.tolist()):
            means[number] = (tracks[number].mean - shifts[camera]) * scales[camera]
        groups = Groups(torch.from_numpy(means), apart, torch.from_numpy(weights.clip(max=FULL_WEIGHT)))
        groups.link(chosen.tolist(), (cosine_at(model, CROPS_ALIKE + stricter) - mark) / (1 - mark))
        # Somebody who was seen from all sides is not very like themselves, but their means agree closely.
        joined = np.unique(groups.owner[chosen])
        for group in joined:
            groups.centres[group] /= np.linalg.norm(groups.centres[group])
        groups.link(joined.tolist(), (cosine_at(model, MEANS_ALIKE + stricter) - mark) / (1 - mark))
        return groups

    some = np.flatnonzero(solid)[:: 1 + solid.sum() // SURVEYED]
    owners = grouped(some, 1, torch.zeros(int(cameras.max()) + 1, model.dimensions)).owner[some].tolist()
    groups = grouped(np.flatnonzero(solid), len(set(owners)), _corrections(tracks, cameras, some, owners))

    steps = ((_carries_on(tracks[a], tracks[b], walk), a, b) for a, b, walk in neighbours if walk < 1)
    cut = cosine_at(model, CARRIES_ON)
    for _, a, b in sorted((step for step in steps if step[0] > cut), reverse=True):
        groups.join_if_allowed(a, b)
    people = np.full(len(tracks), DROPPED)
    real = (own for own in groups.members.values() if not all(_is_furniture(tracks[n], trusted) for n in own))
    for person, own in enumerate(sorted((own for own in real if solid[own].any()), key=min)):
        people[own] = person
    return people


def _corrections(tracks: Sequence[Track], cameras: torch.Tensor, some: np.ndarray, owners: list[int]) -> torch.Tensor:
    """What to subtract in each camera, as `adapt` finds it, from `some` tracks and their likely people."""
    sightings = torch.tensor(numbered(zip(owners, cameras[some].tolist(), strict=True)))
    means = group_means(torch.from_numpy(np.stack([tracks[n].mean for n in some])), sightings)
    return camera_centres(means, group_labels(cameras[some], sightings), int(cameras.max()) + 1)[1]


def _close_in_time(tracks: Sequence[Track]) -> Iterator[tuple[int, int, float]]:
    """Pairs of one camera's tracks, with the `strides` between them: infinite if they were seen at once."""
    recent: list[int] = []
    for number in sorted(range(len(tracks)), key=lambda n: (tracks[n].camera, tracks[n].times[0])):
        track = tracks[number]
        recent = [
            n for n in recent if tracks[n].camera == track.camera and tracks[n].times[-1] >= track.times[0] - BRIDGED
        ]
        yield from ((other, number, strides(tracks[other], track)) for other in recent)
        recent.append(number)


def _carries_on(first: Track, second: Track, walk: float) -> float:
    alike = first.total @ second.total / (np.linalg.norm(first.total) * np.linalg.norm(second.total))
    return float(alike - WALK_COST * walk + HINT_BONUS * hinted(first.hint, second.hint))


def _is_furniture(track: Track, trusted: Collection[str]) -> bool:
    if track.camera in trusted or len(track.times) >= BRIEF:
        return False
    return bool(np.ptp(centres(np.array(track.boxes)), axis=0).max() < STILL * heights(track.boxes[0]))
