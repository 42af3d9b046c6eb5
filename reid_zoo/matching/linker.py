"""The one linker: it groups tracklets into people, whether all at once, day by day or frame by frame."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import torch

from reid_zoo.data.samples import numbered
from reid_zoo.matching.cameras import camera_centres
from reid_zoo.matching.clusters import Clusters
from reid_zoo.matching.rule import (
    AVERAGE_LINKAGE_RATE,
    CENTROID_LINKAGE_RATE,
    CLEAR_TRACKLET_RATE,
    NEXT_TRACKLET_RATE,
    OVERRULING_RATE,
    Rule,
)
from reid_zoo.matching.tracklet import LONGEST_OCCLUSION, Tracklet, hint_agreement, travel_ratio
from reid_zoo.metric_learning.linear import group_labels, group_means

NEW = -1
FULL_WEIGHT = 10  # crops in plain view, at which a tracklet counts fully
WELL_SEEN = 2.5  # crops in plain view
STRAY_SHARE = 1 / 3  # of the smaller of two groups, up to which the tracklets that keep them apart are overruled
CROWD = 40  # people who count as one name to the rule
WALK_COST, HINT_BONUS = 0.2, 0.2  # on the scale of cosines; the first is of the farthest that can be walked
SAMPLED_TRACKLETS = 3000  # tracklets, from which the crowd's size and the cameras' corrections are judged


def link(
    tracklets: Sequence[Tracklet],
    rule: Rule,
    known: Sequence[int] | None = None,
    apart: Iterable[tuple[int, int]] = (),
    crowd: int | None = None,
    correct_cameras: bool = True,
) -> list[list[int]]:
    """The rows of each group, in the order of their first rows. Two that one camera saw at once are never in one.

    Args:
        known: For each tracklet the person whom it is already known to show, or `NEW`.
        apart: Pairs of rows that must not come into one group either.
        crowd: How many people there are, if more than these tracklets show.
        correct_cameras: Take out what each camera adds to its crops, where two have seen enough people.
    """
    if not tracklets:
        return []
    people = np.full(len(tracklets), NEW) if known is None else np.array(known)
    weights = torch.tensor([min(one.weight, FULL_WEIGHT) for one in tracklets])
    confirmed = np.flatnonzero(np.array([one.is_confirmed for one in tracklets]) | (people != NEW))
    neighbours = list(_close_in_time(tracklets))
    together = [(a, b) for a, b, walk in neighbours if walk == math.inf]
    cannot_link, cameras = [*apart, *together], torch.tensor(numbered(one.camera for one in tracklets))

    def grouped(chosen: np.ndarray, crowd: int, corrections: torch.Tensor, late: Collection[int] = ()) -> Clusters:
        # What a camera adds to its crops' cosines is taken out of them, and out of the cuts.
        marks, names = corrections.square().sum(dim=1), max(1, crowd / CROWD)
        mark, means = float(marks[cameras].mean()), np.empty((len(tracklets), corrections.shape[1]), np.float32)
        shifts, scales = corrections.numpy(), (1 - marks).rsqrt().numpy()
        for row, camera in enumerate(cameras.tolist()):
            means[row] = (tracklets[row].mean - shifts[camera]) * scales[camera]
        groups, firsts = Clusters(torch.from_numpy(means), cannot_link, weights), dict[int, int]()
        for row in chosen[people[chosen] != NEW].tolist():
            groups.join(firsts.setdefault(people[row], row), row)
        rates = AVERAGE_LINKAGE_RATE, CENTROID_LINKAGE_RATE, OVERRULING_RATE
        by_average, by_centroid, overruling = ((rule.cosine(rate, names) - mark) / (1 - mark) for rate in rates)
        early = np.setdiff1d(chosen, list(late)) if late else chosen
        groups.link(np.unique(groups.owner[early]).tolist(), by_average)
        # Somebody who was seen from all sides is not very like themselves, but their means agree closely.
        for group in np.unique(groups.owner[chosen]):
            groups.centres[group] /= np.linalg.norm(groups.centres[group])
        groups.link(np.unique(groups.owner[early]).tolist(), by_centroid)
        if late:
            groups.link(np.unique(groups.owner[chosen]).tolist(), by_centroid)
        elif strays := _strays(tracklets, people, groups, together, overruling):
            return grouped(chosen, crowd, corrections, strays)
        return groups

    corrections, crowd = torch.zeros(int(cameras.max()) + 1, len(tracklets[0].total)), crowd or 1
    if correct_cameras and len(confirmed):
        some = confirmed[:: 1 + len(confirmed) // SAMPLED_TRACKLETS]
        owners = grouped(some, 1, corrections).owner[some].tolist()
        corrections, crowd = _corrections(tracklets, cameras, some, owners), max(crowd, len(set(owners)))
    groups = grouped(confirmed, crowd, corrections)

    steps = (
        (_continuation_margin(tracklets[a], tracklets[b], walk, rule), a, b) for a, b, walk in neighbours if walk < 1
    )
    for _, a, b in sorted((step for step in steps if step[0] > 0), reverse=True):
        if groups.may_join(a, b):
            groups.join(a, b)
    return sorted(map(sorted, groups.members.values()))


def seen_at_once(tracklets: Sequence[Tracklet]) -> Iterator[tuple[int, int]]:
    """Pairs of rows that one camera saw together. Brief ones may be second boxes of one person, so do not count."""
    pairs = ((a, b) for a, b, walk in _close_in_time(tracklets) if walk == math.inf)
    return ((a, b) for a, b in pairs if tracklets[a].is_confirmed and tracklets[b].is_confirmed)


def _strays(
    tracklets: Sequence[Tracklet], people: np.ndarray, groups: Clusters, together: list[tuple[int, int]], cut: float
) -> set[int]:
    """The few new tracklets that alone keep two like groups apart, as a second box or a hidden neighbour's does."""
    lighter = defaultdict(set)
    for a, b in together:
        first, second = sorted(groups.owner[[a, b]].tolist())
        if groups.centres[first] @ groups.centres[second] > cut:
            lighter[first, second].add(min(a, b, key=lambda row: (people[row] != NEW, tracklets[row].weight)))
    strays = set()
    for pair, rows in lighter.items():
        rest = min(sum(tracklets[row].weight for row in groups.members[group] if row not in rows) for group in pair)
        if sum(tracklets[row].weight for row in rows) <= STRAY_SHARE * rest and all(people[row] == NEW for row in rows):
            strays |= rows
    return strays


def _corrections(
    tracklets: Sequence[Tracklet], cameras: torch.Tensor, some: np.ndarray, owners: list[int]
) -> torch.Tensor:
    """What to subtract in each camera, from `some` tracklets and their likely people."""
    sightings = torch.tensor(numbered(zip(owners, cameras[some].tolist(), strict=True)))
    means = group_means(torch.from_numpy(np.stack([tracklets[row].mean for row in some])), sightings)
    return camera_centres(means, group_labels(cameras[some], sightings), int(cameras.max()) + 1)[1]


def _close_in_time(tracklets: Sequence[Tracklet]) -> Iterator[tuple[int, int, float]]:
    """Pairs of one camera's tracklets, with the `travel_ratio` between them."""
    recent: list[int] = []
    for row in sorted(range(len(tracklets)), key=lambda row: (tracklets[row].camera, tracklets[row].times[0])):
        one = tracklets[row]
        since = one.times[0] - LONGEST_OCCLUSION
        recent = [n for n in recent if tracklets[n].camera == one.camera and tracklets[n].times[-1] >= since]
        for other in recent:
            if (walk := travel_ratio(tracklets[other], one)) < math.inf or tracklets[other].recording == one.recording:
                yield other, row, walk
        recent.append(row)


def _continuation_margin(first: Tracklet, second: Tracklet, walk: float, rule: Rule) -> float:
    """By how much it is above the cut. Two that were both seen well must look more alike than a fragment need."""
    alike = first.total @ second.total / (np.linalg.norm(first.total) * np.linalg.norm(second.total))
    cut = rule.cosine(CLEAR_TRACKLET_RATE if min(first.weight, second.weight) >= WELL_SEEN else NEXT_TRACKLET_RATE)
    return float(alike - WALK_COST * walk + HINT_BONUS * hint_agreement(first.hint, second.hint) - cut)
