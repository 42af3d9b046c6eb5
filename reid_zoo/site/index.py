"""The embeddings of a site's tracklets, held in the vector index."""

import threading

import numpy as np
import torch
import torch.nn.functional as F

from reid_zoo.matching.index import BLOCK_ROWS, Index
from reid_zoo.matching.tracklet import CONFIRMED
from reid_zoo.site.store import AMONG, Store, listed


class TrackletIndex:
    """Reads only the rows that are new since it was last asked, unless some were forgotten or embedded again."""

    def __init__(self) -> None:
        self._index, self._ids, self._generation = Index(), np.empty(0, np.int64), None
        self._lock = threading.Lock()

    def nearest_people(self, store: Store, queries: torch.Tensor, depth: int, cosine: float = -1) -> list[list[int]]:
        """For each query of unit length, the people of its `depth` nearest confirmed tracklets above that cosine."""
        with self._lock:
            self._catch_up(store)
            if not (len(self._ids) and len(queries)):
                return [[] for _ in queries]
            distances, rows = self._index.nearest(queries, depth)
            ids, near = self._ids[rows.numpy()], (1 - distances**2 / 2 > cosine).numpy()
        query = f"SELECT id, person FROM tracklets WHERE id IN {AMONG}"
        owners = dict(map(tuple, store.rows(query, listed(np.unique(ids[near])))))
        return [
            list(dict.fromkeys(owners[n] for n in own[kept].tolist() if n in owners))
            for own, kept in zip(ids, near, strict=True)
        ]

    def _catch_up(self, store: Store) -> None:
        if (generation := store.about("generation")) != self._generation:
            self._index, self._ids, self._generation = Index(), self._ids[:0], generation
        query = (
            "SELECT id, mean FROM tracklets JOIN looks ON tracklet = id "
            "WHERE id > ? AND (presence >= ? OR corrected) ORDER BY id"
        )
        rows = store.connection.execute(query, (int(self._ids[-1]) if len(self._ids) else 0, CONFIRMED))
        while block := rows.fetchmany(BLOCK_ROWS):
            ids, means = zip(*block, strict=True)
            halves = torch.frombuffer(bytearray().join(means), dtype=torch.float16).view(len(ids), -1)
            self._index.add(F.normalize(halves.float()).half())
            self._ids = np.concatenate([self._ids, ids])
