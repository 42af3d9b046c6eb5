"""Average-linkage clustering with cannot-link pairs, in memory that grows only linearly."""

import heapq
from collections.abc import Iterable

import numpy as np
import torch

from reid_zoo.data.samples import numbered

NEIGHBOURS = 12
BLOCK_ELEMENTS = 2**23


def cluster(means: torch.Tensor, cut: float) -> torch.Tensor:
    """A person's number (N,) for each tracklet, as `Clusters.link` finds them."""
    groups = Clusters(means.clone())
    groups.link(list(groups.members), cut)
    return torch.tensor(numbered(groups.owner.tolist()), dtype=torch.long)


class Clusters:
    """Tracks that are taken for one person. Each group goes by the number of one of its tracklets.

    Args:
        means: Of each tracklet's embeddings (N, D). The product of two is the mean cosine between their crops. They are
            changed in place.
        cannot_link: Pairs of tracklets that are never one person.
        weights: How much each tracklet counts within its group.
    """

    def __init__(
        self, means: torch.Tensor, cannot_link: Iterable[tuple[int, int]] = (), weights: torch.Tensor | None = None
    ) -> None:
        self.centres, self.owner = means.numpy(), np.arange(len(means))
        self.weights = [1.0] * len(means) if weights is None else weights.tolist()
        self.members = {tracklet: [tracklet] for tracklet in range(len(means))}
        self.cannot_link: list[set[int]] = [set() for _ in range(len(means))]
        for a, b in cannot_link:
            self.cannot_link[a].add(b)
            self.cannot_link[b].add(a)

    def link(self, groups: list[int], cut: float) -> None:
        """Join these groups by average linkage while their cosine is above `cut`. Memory grows only linearly."""
        changed = groups
        # A group's nearest neighbours change as it grows, so they are sought anew until nothing more joins.
        while changed:
            queue = self._near_pairs(changed, [group for group in groups if group in self.members], cut)
            heapq.heapify(queue)
            changed = []
            while queue:
                queued, *pair = heapq.heappop(queue)
                a, b = self.owner[pair].tolist()
                if a == b or b in self.cannot_link[a] or (score := float(self.centres[a] @ self.centres[b])) <= cut:
                    continue
                if score < -queued - 1e-5:  # one of them has grown since
                    heapq.heappush(queue, (-score, a, b))
                else:
                    changed.append(self._join(a, b))
            changed = sorted(self.members.keys() & changed)

    def may_join(self, first: int, second: int) -> bool:
        """The groups of two tracklets."""
        return int(self.owner[second]) not in self.cannot_link[self.owner[first]]

    def join(self, first: int, second: int) -> None:
        """The groups of two tracklets, whatever speaks against it."""
        a, b = self.owner[[first, second]].tolist()
        if a != b:
            self.cannot_link[a].discard(b)
            self.cannot_link[b].discard(a)
            self._join(a, b)

    def _join(self, a: int, b: int) -> int:
        a, b = sorted((a, b), key=lambda group: -len(self.members[group]))
        self.weights[a] += self.weights[b]
        self.centres[a] += (self.centres[b] - self.centres[a]) * (self.weights[b] / self.weights[a])
        self.owner[self.members[b]] = a
        self.members[a] += self.members.pop(b)
        for other in self.cannot_link[b]:
            self.cannot_link[other].remove(b)
            self.cannot_link[other].add(a)
        self.cannot_link[a] |= self.cannot_link[b]
        self.cannot_link[b] = set()
        return a

    def _near_pairs(self, groups: list[int], among: list[int], cut: float) -> list[tuple[float, int, int]]:
        """The nearest others of each of `groups`, with their scores negated for a heap."""
        alive, centres = torch.tensor(among), torch.from_numpy(self.centres)
        if 2 * len(alive) > len(centres):  # a copy of most rows would take more memory than it saves time
            others, alive = centres, torch.arange(len(centres))
            left_out = torch.from_numpy(np.setdiff1d(alive, among))
        else:
            others, left_out = centres[alive], alive[:0]
        asking, step = torch.tensor(groups), max(1, BLOCK_ELEMENTS // len(alive))
        # All allocated once: small results between large, freed blocks would keep those from being used again.
        block = torch.empty(min(step, len(asking)), len(alive))
        scores = torch.empty(len(asking), min(NEIGHBOURS + 1, len(alive)))
        columns = torch.empty(scores.shape, dtype=torch.long)
        for some, *best in zip(asking.split(step), scores.split(step), columns.split(step), strict=True):
            products = torch.mm(centres[some], others.T, out=block[: len(some)]).index_fill_(1, left_out, -torch.inf)
            torch.topk(products, scores.shape[1], out=best)
        near = (scores > cut) & (alive[columns] != asking[:, None])
        cosines, first, second = (
            part[near].numpy() for part in (scores, asking[:, None].expand_as(near), alive[columns])
        )
        # Most pairs are found from both sides, and as Python objects they take more memory than anything else here.
        once = np.unique(np.minimum(first, second) * len(centres) + np.maximum(first, second), return_index=True)[1]
        numbers = list(range(len(centres)))
        return [(-float(cosines[n]), numbers[first[n]], numbers[second[n]]) for n in once]
