"""Scoring a benchmark's protocols, and pooling their trials."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch

from reid_zoo.data.samples import Protocol, Sample, paths_in, tracks_of
from reid_zoo.evaluation.distances import Distance
from reid_zoo.evaluation.ranking import AveragePrecision, Scores, Sides, score

Pool = Callable[[torch.Tensor], torch.Tensor]
Items = tuple[torch.Tensor, list[Sample]]  # the embedding and a sample of each image or track

RANKS = (1, 5, 10, 20)
MEASURES = ("mAP", *(f"rank{k}" for k in RANKS), "mINP")


@dataclass(frozen=True)
class Trial:
    protocol: str
    scores: Scores
    gallery: int
    unit: str


def mean_frame(frames: torch.Tensor) -> torch.Tensor:
    return frames.mean(dim=0)


def run_protocols(
    protocols: Sequence[Protocol],
    embeddings: torch.Tensor,
    *,
    pool: Pool = mean_frame,
    distance: Distance | None = None,
    ap: AveragePrecision = "step",
    rerank: bool = False,
) -> list[Trial]:
    """Score each protocol. `embeddings` has a row for each of `paths_in(protocols)`; `pool` merges a track's rows."""
    trials = []
    sides = ranked_items(protocols, embeddings, pool)
    for protocol, ((queries, query), (items, gallery)) in zip(protocols, sides, strict=True):
        ids, cameras, outfits = labels_of(query, gallery)
        scores = score(
            queries,
            items,
            query_ids=ids[0],
            gallery_ids=ids[1],
            query_cameras=cameras[0],
            gallery_cameras=cameras[1],
            query_outfits=outfits[0],
            gallery_outfits=outfits[1],
            setting=protocol.setting,
            ap=ap,
            rerank=rerank,
            distance=distance,
        )
        trials.append(Trial(protocol.name, scores, len(gallery), "tracks" if protocol.by_track else "images"))
    return trials


def ranked_items(protocols: Sequence[Protocol], embeddings: torch.Tensor, pool: Pool) -> Iterator[tuple[Items, Items]]:
    """Each protocol's queries and gallery."""
    row_of = {path: row for row, path in enumerate(paths_in(protocols))}

    @cache  # splits share their tracks, and a mixture is slow to fit
    def pooled(rows: tuple[int, ...]) -> torch.Tensor:
        return pool(embeddings[list(rows)])

    def side(protocol: Protocol, samples: Sequence[Sample]) -> Items:
        if not protocol.by_track:
            return embeddings[[row_of[s.path] for s in samples]], list(samples)
        tracks = tracks_of(samples)
        return torch.stack([pooled(tuple(row_of[s.path] for s in t)) for t in tracks]), [t[0] for t in tracks]

    for protocol in protocols:
        if not protocol.query or not protocol.gallery:
            raise ValueError(f"The {protocol.name} protocol has no queries or no gallery. Is the data set whole?")
        yield side(protocol, protocol.query), side(protocol, protocol.gallery)


def summarise(trials: Iterable[Trial]) -> dict[str, dict[str, Any]]:
    """For each protocol, the mean of every measure and count over its trials, and with several their deviation."""
    by_name = defaultdict(list)
    for trial in trials:
        by_name[trial.protocol].append(trial)
    return {name: _summary(group) for name, group in by_name.items()}


def _summary(trials: Sequence[Trial]) -> dict[str, Any]:
    table = np.array([[t.scores.mAP, *map(t.scores.rank, RANKS), t.scores.mINP] for t in trials])
    counts = np.mean([[t.scores.valid_queries, t.scores.queries, t.gallery] for t in trials], axis=0)
    summary: dict[str, Any] = dict(zip(MEASURES, table.mean(axis=0).tolist(), strict=True))
    summary |= zip(("valid_queries", "queries", "gallery"), map(round, counts.tolist()), strict=True)
    summary |= {"unit": trials[0].unit, "setting": trials[0].scores.setting, "trials": len(trials)}
    if len(trials) > 1:
        summary["std"] = dict(zip(MEASURES, table.std(axis=0, ddof=1).tolist(), strict=True))
    return summary


def labels_of(query: Sequence[Sample], gallery: Sequence[Sample]) -> list[Sides]:
    """People, cameras and outfits, as `MatchRules` takes them."""
    return [
        (_known([getattr(s, field) for s in query]), _known([getattr(s, field) for s in gallery]))
        for field in ("person", "camera", "outfit")
    ]


def _known(labels: list[str | None]) -> list[str | None] | None:
    return None if all(label is None for label in labels) else labels
