"""A closer look at one protocol: who was ranked where."""

import os
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from reid_zoo.data.samples import JUNK, Protocol, Sample, paths_in
from reid_zoo.evaluation.protocols import ranked_items, run_protocols
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.search.page import Row, Tile

SHOWN_RANKS = 8
COMPARED_PAIRS = 2_000_000


class Review:
    def __init__(self, model: ReIDModel, protocol: Protocol, embeddings: Mapping[str, torch.Tensor]) -> None:
        self.model, self.protocol = model, protocol
        rows = torch.stack([embeddings[path] for path in paths_in([protocol])])
        self.scores = run_protocols([protocol], rows, pool=model.pool, distance=model.own_distance)[0].scores
        (self.queries, self.query), (self.items, self.gallery) = next(ranked_items([protocol], rows, model.pool))
        self.labels = {f: np.array([str(getattr(s, f)) for s in self.gallery]) for f in ("person", "camera", "outfit")}

    def worst(self, count: int) -> list[Row]:
        return [self._row(query) for query in self.scores.valid[np.argsort(-self.scores.first_matches)[:count]]]

    def distances(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Between matches, and between strangers, for evenly spaced queries."""
        queries = self.scores.valid[:: 1 + self.scores.valid_queries * len(self.items) // COMPARED_PAIRS]
        matches, strangers = (torch.from_numpy(np.stack(part)) for part in zip(*map(self._kinds, queries), strict=True))
        distances = self.model.distance(self.queries[queries], self.items)
        return distances[matches], distances[strangers]

    def _row(self, query: int) -> Row:
        (matches, strangers), distances = self._kinds(query), self.model.distance(self.queries[[query]], self.items)[0]
        order = np.lexsort((matches, distances.numpy()))
        order = order[(matches | strangers)[order]]
        ranks = sorted({*range(min(SHOWN_RANKS, len(order))), int(matches[order].argmax())})
        results = [
            _tile(self.gallery[n], f"#{rank + 1} at {distances[n]:.2f}", "right" if matches[n] else "wrong")
            for rank, n in zip(ranks, order[ranks], strict=True)
        ]
        return Row(_tile(self.query[query], os.path.basename(self.query[query].path)), results)

    def _kinds(self, query: int) -> Sequence[np.ndarray]:
        """Which items are the query's matches, and which strangers. The protocol ignores the rest."""
        sample = self.query[query]
        person, camera, outfit = (labels == str(getattr(sample, f)) for f, labels in self.labels.items())
        setting = {"general": True, "clothes-changing": ~outfit, "same-clothes": outfit}[self.protocol.setting]
        return person & (~camera | (sample.camera is None)) & setting, ~person & (self.labels["person"] != JUNK)


def _tile(sample: Sample, note: str, mark: str = "") -> Tile:
    return Tile(sample.path, sample.person, note, mark)
