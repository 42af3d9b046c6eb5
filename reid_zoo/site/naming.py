"""Giving a site's people the names that a gallery knows."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np
import torch

from reid_zoo.matching.tracklet import Tracklet
from reid_zoo.search.gallery import Gallery, Match
from reid_zoo.site.adding import RECENT
from reid_zoo.site.store import Store

log = logging.getLogger(__name__)


def name_people(store: Store, people: Collection[int], gallery: Gallery) -> None:
    """Those who have no name yet. Of two who were seen at once, only the nearer can be that person."""
    names, tracklets = store.names(), defaultdict(list)
    for one, person in store.latest_tracklets(set(people) - names.keys(), RECENT).items():
        tracklets[person].append(one)
    claims = sorted((m.distance, person, m) for person, own in tracklets.items() for m in _nearest(own, gallery))
    for _, person, match in claims:
        apart = store.column("SELECT second FROM apart WHERE first = ?", person)
        if match.accepted and person not in names and match.name not in map(names.get, apart):
            names[person] = match.name
            store.run("UPDATE people SET name = ? WHERE number = ?", match.name, person)
    if claims and names.keys().isdisjoint(people):
        _, person, match = min(claims, key=lambda claim: claim[0] - (claim[2].cutoff or 0))
        log.warning(
            "The gallery named nobody. Person %d came nearest, to %r: %.2f, where the cut-off is %.2f.",
            *(person, match.name, match.distance, match.cutoff),
        )


def mean_embedding(tracklets: Iterable[Tracklet]) -> np.ndarray:
    """Over their crops, so that a fragment counts for little."""
    totals, weights = zip(*((one.total, one.weight) for one in tracklets), strict=True)
    return np.asarray(np.sum(totals, axis=0) / sum(weights))


def _nearest(tracklets: list[Tracklet], gallery: Gallery) -> list[Match]:
    """As each camera saw them, since the gallery's pictures may be from one of the cameras."""
    cameras = {one.camera for one in tracklets if one.is_confirmed}
    means = [mean_embedding(one for one in tracklets if one.camera == camera) for camera in sorted(cameras)]
    return [match for mean in means for match in gallery.search_mean(torch.from_numpy(mean), 1)]
