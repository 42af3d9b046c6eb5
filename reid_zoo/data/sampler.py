"""Which rows make up each training batch."""

import heapq
import math
import random
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from reid_zoo.data.samples import Kind, Sample


class Sampler:
    """All processes derive the same epoch from the seed and take turns at its batches, so each gets as many."""

    unlabelled = nobody = 0  # so many rows of each kind end a batch

    def __init__(self, seed: int, rank: int, world_size: int) -> None:
        self.seed, self.rank, self.world_size = seed, rank, world_size
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def endless(self, rng: random.Random) -> Iterator[list[int]]:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def __iter__(self) -> Iterator[list[int]]:
        batches = self.endless(random.Random(f"{self.seed}/{self.epoch}"))
        return islice(batches, self.rank, len(self) * self.world_size, self.world_size)


class IdentitySampler(Sampler):
    """Draws batches of distinct people, each with the same number of images.

    People come up in proportion to their images, spread evenly over the epoch. A person's images come from as
    many cameras and outfits as possible, and repeat only once all have been used.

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
        super().__init__(seed, rank, world_size)
        views: dict[str, dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
        for row, sample in enumerate(samples):
            views[sample.person][sample.camera, sample.outfit].append(row)
        self.views = [list(person.values()) for person in views.values()]
        self.shares = [max(sum(map(len, person)), images_per_person) for person in self.views]
        self.people_per_batch = min(people_per_batch, len(self.views))
        self.images_per_person, self.viewpoints = images_per_person, viewpoints

    def __len__(self) -> int:
        return math.ceil(sum(self.shares) / (self.people_per_batch * self.images_per_person * self.world_size))

    def endless(self, rng: random.Random) -> Iterator[list[int]]:
        groups = [self._groups(views, rng) for views in self.views]
        # Each person is next due after a wait that is shorter the more images they have.
        due = sorted((rng.random() / share, person) for person, share in enumerate(self.shares))
        while True:
            chosen = [heapq.heappop(due) for _ in range(self.people_per_batch)]
            for time, person in chosen:
                heapq.heappush(due, (time + rng.uniform(0.5, 1.5) / self.shares[person], person))
            yield [row for _, person in chosen for row in next(groups[person])]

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


class Part(NamedTuple):
    samples: Sequence[Sample]
    kind: Kind
    share: float


class MixedSampler(Sampler):
    """Fills batches from several sets, whose rows are numbered one set after another, the labelled ones first.

    Each labelled set gives whole groups of at least two people. Each other kind has a fixed number of rows, which its
    sets fill at random by their shares, so that a small share still comes up. An epoch is the size of all sets.
    """

    def __init__(
        self,
        parts: Sequence[Part],
        people_per_batch: int,
        images_per_person: int,
        *,
        viewpoints: Sequence[int] | None = None,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        super().__init__(seed, rank, world_size)
        *starts, self.images = accumulate((len(part.samples) for part in parts), initial=0)
        whole = sum(part.share for part in parts)
        self.labelled: list[tuple[int, IdentitySampler]] = []
        self.others: dict[Kind, dict[range, float]] = defaultdict(dict)
        for start, (samples, kind, share) in zip(starts, parts, strict=True):
            if kind == "labelled":
                people = max(2, round(people_per_batch * share / whole))
                sides = None if viewpoints is None else viewpoints[start : start + len(samples)]
                self.labelled.append((start, IdentitySampler(samples, people, images_per_person, viewpoints=sides)))
            else:
                self.others[kind][range(start, start + len(samples))] = share
        size = people_per_batch * images_per_person
        self.counts = {kind: max(1, round(size * sum(sets.values()) / whole)) for kind, sets in self.others.items()}
        self.unlabelled, self.nobody = self.counts.get("unlabelled", 0), self.counts.get("nobody", 0)

    def __len__(self) -> int:
        labelled = sum(sampler.people_per_batch * sampler.images_per_person for _, sampler in self.labelled)
        return math.ceil(self.images / ((labelled + self.unlabelled + self.nobody) * self.world_size))

    def endless(self, rng: random.Random) -> Iterator[list[int]]:
        groups = [(start, sampler.endless(rng)) for start, sampler in self.labelled]
        decks = {rows: _dealt(rows, rng) for sets in self.others.values() for rows in sets}
        while True:
            batch = [start + row for start, group in groups for row in next(group)]
            for kind, sets in self.others.items():
                batch += [next(decks[rows]) for rows in rng.choices([*sets], [*sets.values()], k=self.counts[kind])]
            yield batch


def _dealt(rows: range, rng: random.Random) -> Iterator[int]:
    while True:
        yield from rng.sample(rows, len(rows))


def _interleaved(views: list[list[int]], rng: random.Random) -> list[int]:
    """All rows in random order, with each view's rows spaced evenly among the others'."""
    places = [
        ((turn + rng.random()) / len(view), row)
        for view in views
        for turn, row in enumerate(rng.sample(view, len(view)))
    ]
    return [row for _, row in sorted(places)]
