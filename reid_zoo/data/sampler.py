"""Batches of people x images."""

import heapq
import math
import random
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from reid_zoo.data.samples import Sample


class IdentitySampler:
    """Draws batches of distinct people, each with the same number of images.

    People come up in proportion to their images, spread evenly over the epoch. A person's images come from as
    many cameras and outfits as possible, and repeat only once all have been used. All processes derive the same
    epoch from the seed and take turns at its batches, so each gets whole groups and the same number of steps.

    Given each sample's viewpoint, a group shows its person from at least two sides if any of their images allows it.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        people_per_batch: int,
        images_per_person: int,
        *,
        viewpoints: Sequence[int] | None = None,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        views: dict[str, dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
        for row, sample in enumerate(samples):
            views[sample.person][sample.camera, sample.outfit].append(row)
        self.views = [list(person.values()) for person in views.values()]
        self.shares = [max(sum(map(len, person)), images_per_person) for person in self.views]
        self.people_per_batch = min(people_per_batch, len(self.views))
        self.images_per_person, self.viewpoints = images_per_person, viewpoints
        self.seed, self.rank, self.world_size = seed, rank, world_size
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return math.ceil(sum(self.shares) / (self.people_per_batch * self.images_per_person * self.world_size))

    def __iter__(self) -> Iterator[list[int]]:
        rng = random.Random(f"{self.seed}/{self.epoch}")
        groups = [self._groups(views, rng) for views in self.views]
        # Each person is next due after a wait that is shorter the more images they have.
        due = sorted((rng.random() / share, person) for person, share in enumerate(self.shares))
        for step in range(len(self) * self.world_size):
            chosen = [heapq.heappop(due) for _ in range(self.people_per_batch)]
            for time, person in chosen:
                heapq.heappush(due, (time + rng.uniform(0.5, 1.5) / self.shares[person], person))
            batch = [row for _, person in chosen for row in next(groups[person])]
            if step % self.world_size == self.rank:
                yield batch

    def _groups(self, views: list[list[int]], rng: random.Random) -> Iterator[list[int]]:
        deck: list[int] = []
        while True:
            while len(deck) < self.images_per_person:
                left_over = set(deck)
                deck += sorted(_interleaved(views, rng), key=left_over.__contains__)
            yield self._from_two_sides(deck[: self.images_per_person], views, rng)
            del deck[: self.images_per_person]

    def _from_two_sides(self, group: list[int], views: list[list[int]], rng: random.Random) -> list[int]:
        if self.viewpoints is None or len(group) < 2 or len({self.viewpoints[row] for row in group}) > 1:
            return group
        others = [row for view in views for row in view if self.viewpoints[row] != self.viewpoints[group[0]]]
        return [*group[:-1], rng.choice(others)] if others else group


def _interleaved(views: list[list[int]], rng: random.Random) -> list[int]:
    """All rows in random order, with each view's rows spaced evenly among the others'."""
    places = [
        ((turn + rng.random()) / len(view), row)
        for view in views
        for turn, row in enumerate(rng.sample(view, len(view)))
    ]
    return [row for _, row in sorted(places)]
