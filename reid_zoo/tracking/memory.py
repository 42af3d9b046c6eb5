"""The people whom a live tracker knows. In each frame, the linker decides anew whom the open tracklets show."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import torch

from reid_zoo.io.detections import NO_ID
from reid_zoo.matching.index import Index
from reid_zoo.matching.linker import FULL_WEIGHT, link
from reid_zoo.matching.rule import Rule
from reid_zoo.matching.tracklet import CONFIRMED, Tracklet
from reid_zoo.tracking.loop import Step

TO_RECOGNISE = 1.5  # the presence from which a tracklet may get a known number; a new one takes `CONFIRMED`
MEMORY = 200  # crops, after which a person's oldest looks fade
CANDIDATES = 4  # of the nearest people, for each tracklet


@dataclass(eq=False)
class Person:
    number: int
    total: np.ndarray  # of their tracklets that have ended, like `weight`
    weight: float
    seen: dict[str | None, float]  # when each camera last saw them, by the common time
    others: set[int] = field(default_factory=set)  # whom one camera saw at the same time
    latest: dict[str, Tracklet] = field(default_factory=dict)  # that has ended in each camera
    open: dict[Tracklet, None] = field(default_factory=dict)

    def look(self, without: str | None = None) -> tuple[np.ndarray, float]:
        """Their total and weight, `without` one camera's open tracklets."""
        shares = {one: min(1, FULL_WEIGHT / one.weight) for one in self.open if one.camera != without}
        total = self.total + sum(share * one.total for one, share in shares.items())
        return total, self.weight + sum(share * one.weight for one, share in shares.items())

    def absorb(self, total: np.ndarray, weight: float) -> None:
        fade = min(1, MEMORY / (self.weight + weight or 1))
        self.total, self.weight = fade * (self.total + total), fade * (self.weight + weight)


class Memory:
    def __init__(self, rule: Rule) -> None:
        self.rule, self.last_number = rule, 0
        self.people: dict[int, Person] = {}
        self._index, self._rows = Index(), dict[Person, int]()
        self._owners: dict[Tracklet, Person] = {}  # of the open tracklets
        self._oldest = np.inf  # nobody was last seen before this

    def add(self, person: Person) -> None:
        self.people[person.number], self._rows[person] = person, len(self._rows)
        self._index.add(_direction(person)[None])
        self._oldest = min(self._oldest, max(person.seen.values()))

    def age(self, camera: str, jump: float, cutoff: float) -> None:
        """A `jump` of its clock ages a camera's own sightings. Whoever was last seen before `cutoff` is forgotten."""
        for person in self.people.values() if jump else ():
            for own in person.seen.keys() & {camera, None}:
                person.seen[own] -= jump
        if jump or self._oldest < cutoff:
            self._remove([person for person in self.people.values() if max(person.seen.values()) < cutoff])
            self._oldest = min((max(person.seen.values()) for person in self.people.values()), default=np.inf)

    def update(self, camera: str, step: Step, still_open: Sequence[Tracklet], now: float) -> list[int]:
        """The number of each box."""
        for tracklet in step.ended:
            if person := self._owners.pop(tracklet, None):
                del person.open[tracklet]
                share, person.latest[camera] = min(1, FULL_WEIGHT / tracklet.weight), tracklet
                person.absorb(share * tracklet.total, share * tracklet.weight)
        shown = [one for one in step.tracklets if one is not None and not one.is_background]
        if step.embedded or not all(one in self._owners for one in shown):
            self._decide(camera, [one for one in still_open if not one.is_background], now)
        present = {self._owners[one]: one for one in shown if one in self._owners}
        for person, tracklet in present.items():
            person.seen[camera] = now
            if tracklet.is_confirmed:  # a brief box may be a second one of the same person
                person.others |= {
                    other.number for other, its in present.items() if other is not person and its.is_confirmed
                }
            self._index.put(self._rows[person], _direction(person))
        return [self._owners[one].number if one in shown and one in self._owners else NO_ID for one in step.tracklets]

    def _decide(self, camera: str, tracklets: list[Tracklet], now: float) -> None:
        if not tracklets:
            return
        before = self._candidates(camera, tracklets)
        people = [person for person in before if person.look(camera)[1]]
        apart = [(a, b) for a, b in combinations(range(len(people)), 2) if people[a].number in people[b].others]
        ready = [replace(one, presence=CONFIRMED * one.presence / TO_RECOGNISE) for one in tracklets]
        nodes = [*(_as_tracklet(person, camera) for person in people), *ready]
        groups = link(nodes, self.rule, apart=apart, crowd=len(self.people), correct_cameras=False)
        claimed = {people[row] for rows in groups if rows[-1] >= len(people) for row in rows if row < len(people)}
        for rows in groups:  # those with known people come first
            own = [tracklets[row - len(people)] for row in rows if row >= len(people)]
            known = [people[row] for row in rows if row < len(people)]
            # A tracklet keeps its number unless another has it now. If it was all that is known of them, they merge.
            held = [p for p in dict.fromkeys(map(self._owners.get, own)) if p is not None and p not in claimed]
            known += [p for p in held if p not in people and set(p.open) <= set(own)] or held[: not known]
            person = None
            if own and (known or any(one.is_confirmed for one in own)):
                claimed.add(person := self._merged(known) if known else self._new(own[0], camera, now))
            for one in own:
                self._assign(one, person)
        self._remove([person for person in before if person.number in self.people and not person.look()[1]])

    def _candidates(self, camera: str, tracklets: list[Tracklet]) -> list[Person]:
        if not self.people:
            return []
        queries = torch.from_numpy(np.stack([one.total / np.linalg.norm(one.total) for one in tracklets]))
        everybody, rows = list(self._rows), self._index.nearest(queries, CANDIDATES)[1].unique().tolist()
        found = {*(everybody[row] for row in rows), *(self._owners[one] for one in tracklets if one in self._owners)}
        return sorted(found, key=lambda person: person.number)

    def _assign(self, tracklet: Tracklet, person: Person | None) -> None:
        if before := self._owners.pop(tracklet, None):
            del before.open[tracklet]
        if person is not None:
            self._owners[tracklet], person.open[tracklet] = person, None

    def _new(self, tracklet: Tracklet, camera: str, now: float) -> Person:
        self.last_number += 1
        self.add(person := Person(self.last_number, 0 * tracklet.total, 0, {camera: now}))
        return person

    def _merged(self, people: list[Person]) -> Person:
        """They go on under the oldest number."""
        kept, *gone = sorted(people, key=lambda person: person.number)
        for person in gone:
            kept.absorb(person.total, person.weight)
            kept.seen = person.seen | kept.seen
            kept.latest = person.latest | kept.latest
            kept.others = kept.others | person.others
            for tracklet in list(person.open):
                self._assign(tracklet, kept)
            for number in person.others & self.people.keys():
                self.people[number].others.add(kept.number)
        self._remove(gone)
        return kept

    def _remove(self, people: Sequence[Person]) -> None:
        if not people:
            return
        for person in people:
            del self.people[person.number]
            for tracklet in person.open:
                del self._owners[tracklet]
        self._index.keep(torch.tensor([person.number in self.people for person in self._rows]))
        self._rows = {person: row for row, person in enumerate(p for p in self._rows if p.number in self.people)}


def _direction(person: Person) -> torch.Tensor:
    return torch.nn.functional.normalize(torch.from_numpy(person.look()[0]), dim=0)


def _as_tracklet(person: Person, camera: str) -> Tracklet:
    """All that is known of them, at the time and place at which this camera last lost them."""
    total, weight = person.look(camera)
    latest = person.latest.get(camera) or Tracklet(f"{camera}/{person.number}", total, times=[0], boxes=[np.zeros(4)])
    return replace(latest, total=total, weight=weight, presence=CONFIRMED)
