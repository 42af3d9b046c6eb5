"""Ranking a site's people for a query."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from reid_zoo.matching.rule import Rule
from reid_zoo.site.adding import RECENT
from reid_zoo.site.index import TrackletIndex
from reid_zoo.site.naming import mean_embedding
from reid_zoo.site.store import AMONG, Store, Visit, listed

DEPTH = 30  # nearest tracklets for each hit that is asked for, whose people are then judged whole
PICTURES = 4


class Hit(NamedTuple):
    person: int
    distance: float
    accepted: bool  # whether it is near enough to count as the same person
    visits: list[Visit]
    name: str | None
    cutoff: float  # the distance that it had to stay under
    pictures: list[bytes]  # JPEG files

    def __repr__(self) -> str:
        return f"Hit(person={self.person}, distance={self.distance:.3f}, accepted={self.accepted})"


def hits_for(
    store: Store, index: TrackletIndex, query: np.ndarray, k: int, rule: Rule | None, besides: int | None = None
) -> list[Hit]:
    """The `k` people who are nearest to the mean of a query's crops, in whichever camera saw them most like it.

    Without a `rule`, none is accepted.
    """
    direction, depth, people = F.normalize(torch.from_numpy(query)[None]), DEPTH * (k + 1), list[int]()
    (tracklets,) = store.column("SELECT max(id) FROM tracklets")
    (crowd,) = store.column("SELECT count(*) FROM people WHERE merged_into IS NULL")
    # A few people may own all of the nearest tracklets.
    while len(people) <= k and depth <= 8 * DEPTH * max(k + 1, tracklets or 0):
        (found,), depth = index.nearest_people(store, direction, depth), 8 * depth
        ignored = store.column(f"SELECT number FROM people WHERE ignored AND number IN {AMONG}", listed(found))
        people = [person for person in found if person != besides and person not in ignored][: 4 * (k + 1)]
    sightings = defaultdict(list)
    for one, person in store.latest_tracklets(people, RECENT).items():
        sightings[person, one.camera].append(one)
    confirmed = {person for (person, _), own in sightings.items() if any(one.is_confirmed for one in own)}
    nearest: dict[int, tuple[float, float]] = {}
    for (person, _), own in sightings.items():
        if person not in confirmed or any(one.is_confirmed for one in own):
            length = float(np.linalg.norm(mean := mean_embedding(own)))
            judged = float(np.linalg.norm(mean / length - direction[0].numpy())), length * float(np.linalg.norm(query))
            nearest[person] = min(judged, nearest.get(person, judged))
    ranked, hits = sorted(nearest, key=nearest.__getitem__), []
    for person in ranked[:k]:
        (distance, coherence), rival = nearest[person], nearest[ranked[1]][0] if len(ranked) > 1 else 0
        cutoff = 0.0 if rule is None else rule.cutoff(crowd, rival=rival, coherence=min(1, coherence))
        (name,) = store.column("SELECT name FROM people WHERE number = ?", person)
        pictures = [jpeg for _, jpeg in store.portraits(person, PICTURES)]
        hits.append(Hit(person, distance, distance < cutoff, store.visits([person]), name, cutoff, pictures))
    return hits
