"""Grouping tracks into people."""

import heapq
from collections.abc import Callable, Iterator

import numpy as np
import torch

from reid_zoo.data.samples import numbered

NEIGHBOURS = 12
BLOCK_ELEMENTS = 2**24

Conflict = Callable[[list[int], list[int]], bool]


def link(means: torch.Tensor, cut: float, conflict: Conflict | None = None) -> torch.Tensor:
    """A person's number (N,) for each track, by average linkage among near neighbours. Memory grows only with N.

    Args:
        means: Of each track's embeddings (N, D). The product of two is the mean cosine between their crops.
        cut: Two groups join while that is higher, on average over their tracks.
        conflict: Given two groups' tracks, whether they must stay apart.
    """
    centres, members = means.numpy().copy(), {track: [track] for track in range(len(means))}
    owner = np.arange(len(means))
    # A group's nearest neighbours change as it grows, so they are sought anew until nothing more joins.
    while True:
        groups = np.fromiter(members, int)
        queue = [(-score, groups[a], groups[b]) for score, a, b in _near_pairs(torch.from_numpy(centres[groups]), cut)]
        heapq.heapify(queue)
        while queue:
            queued, *pair = heapq.heappop(queue)
            a, b = sorted(owner[pair], key=lambda group: -len(members[group]))
            if a == b or (score := float(centres[a] @ centres[b])) <= cut:
                continue
            if score < -queued - 1e-5:  # one of them has grown since
                heapq.heappush(queue, (-score, a, b))
            elif conflict is None or not conflict(members[a], members[b]):
                centres[a] += (centres[b] - centres[a]) * len(members[b]) / (len(members[a]) + len(members[b]))
                owner[members[b]] = a
                members[a] += members.pop(b)
        if len(members) == len(groups):
            return torch.tensor(numbered(owner.tolist()), dtype=torch.long)


def _near_pairs(vectors: torch.Tensor, cut: float) -> Iterator[tuple[float, int, int]]:
    step = max(1, BLOCK_ELEMENTS // max(1, len(vectors)))
    for start in range(0, len(vectors), step):
        products = vectors[start : start + step] @ vectors.T
        products.diagonal(start).fill_(-torch.inf)
        scores, others = products.topk(min(NEIGHBOURS, len(vectors)))
        near = scores > cut
        yield from zip(
            scores[near].tolist(), (start + near.nonzero()[:, 0]).tolist(), others[near].tolist(), strict=True
        )
