"""A closer look at one protocol: who was ranked where."""

import os
from collections.abc import Mapping

import numpy as np
import torch

from reid_zoo.data.samples import Protocol, Sample, paths_in
from reid_zoo.evaluation.protocols import labels_of, ranked_items, run_protocols
from reid_zoo.evaluation.ranking import MatchRules
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.reports.page import Row, Tile

SHOWN_RANKS = 8
COMPARED_PAIRS = 2_000_000


class Review:
    def __init__(self, model: ReIDModel, protocol: Protocol, embeddings: Mapping[str, torch.Tensor]) -> None:
        self.model, self.protocol = model, protocol
        rows = torch.stack([embeddings[path] for path in paths_in([protocol])])
        self.scores = run_protocols([protocol], rows, pool=model.pool, distance=model.own_distance)[0].scores
        (self.queries, self.query), (self.items, self.gallery) = next(ranked_items([protocol], rows, model.pool))
        self.rules = MatchRules(
            protocol.setting, (len(self.query), len(self.gallery)), *labels_of(self.query, self.gallery)
        )

    def worst(self, count: int) -> list[Row]:
        return [self._row(query) for query in self.scores.valid[np.argsort(-self.scores.first_matches)[:count]]]

    def distances(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Between matches, and between strangers, for evenly spaced queries."""
        queries = self.scores.valid[:: 1 + self.scores.valid_queries * len(self.items) // COMPARED_PAIRS]
        matches, strangers = (
            torch.from_numpy(np.stack(part)) for part in zip(*map(self.rules.kinds, queries), strict=True)
        )
        distances = self.model.distance(self.queries[queries], self.items)
        return distances[matches], distances[strangers]

    def _row(self, query: int) -> Row:
        (matches, strangers) = self.rules.kinds(query)
        distances = self.model.distance(self.queries[[query]], self.items)[0]
        order = np.lexsort((matches, distances.numpy()))
        order = order[(matches | strangers)[order]]
        ranks = sorted({*range(min(SHOWN_RANKS, len(order))), int(matches[order].argmax())})
        results = [
            _tile(self.gallery[n], f"#{rank + 1} at {distances[n]:.2f}", "right" if matches[n] else "wrong")
            for rank, n in zip(ranks, order[ranks], strict=True)
        ]
        return Row(_tile(self.query[query], os.path.basename(self.query[query].path)), results)


def _tile(sample: Sample, note: str, mark: str = "") -> Tile:
    return Tile(sample.path, sample.person, note, mark, sample.camera)
