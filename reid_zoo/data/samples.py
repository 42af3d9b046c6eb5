"""What a benchmark lists: samples, the protocols that rank them, and splits."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

Setting = Literal["general", "clothes-changing", "same-clothes"]
Kind = Literal["labelled", "unlabelled", "nobody"]  # what a training set shows, in the order of a batch

JUNK = "-1"  # the person of a crop that shows nobody in particular
MAX_QUERIES = 5000


class Sample(NamedTuple):
    """One image. An outfit's name counts within its person, a track's within its person and camera."""

    path: str
    person: str
    camera: str | None = None
    outfit: str | None = None
    track: str | None = None


@dataclass(frozen=True)
class Protocol:
    """One ranking of a gallery for some queries. Protocols that share a name are trials of one experiment.

    With `by_track`, tracks are ranked, each as the mean of its frames.
    """

    name: str
    query: Sequence[Sample]
    gallery: Sequence[Sample]
    setting: Setting = "general"
    by_track: bool = False


@dataclass(frozen=True)
class Split:
    """Training images, and protocols over other people. The first protocol is the main one."""

    train: Sequence[Sample]
    protocols: Sequence[Protocol]


def grouped[Key: Hashable](samples: Iterable[Sample], key: Callable[[Sample], Key]) -> dict[Key, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return dict(groups)


def tracks_of(samples: Iterable[Sample]) -> list[list[Sample]]:
    return list(grouped(samples, lambda s: (s.person, s.camera, s.outfit, s.track)).values())


def people_in(samples: Iterable[Sample]) -> list[str]:
    return sorted({sample.person for sample in samples})


def samples_in(protocols: Iterable[Protocol]) -> Iterator[Sample]:
    return (sample for protocol in protocols for sample in (*protocol.query, *protocol.gallery))


def paths_in(protocols: Iterable[Protocol]) -> list[str]:
    """Every image that the protocols rank, once."""
    return list(dict.fromkeys(sample.path for sample in samples_in(protocols)))


def partition(samples: Sequence[Sample], people: Iterable[str]) -> tuple[list[Sample], list[Sample]]:
    """The samples of `people`, and the rest."""
    chosen = set(people)
    return [s for s in samples if s.person in chosen], [s for s in samples if s.person not in chosen]


def shuffled(names: Iterable[str], seed: int | str) -> list[str]:
    """Shuffle by hash, so that a split is the same on every machine and with every library version."""
    return sorted(names, key=lambda name: hashlib.sha256(ascii(f"{seed}/{name}").encode()).digest())


def numbered[Key: Hashable](labels: Iterable[Key], numbers: dict[Key, int] | None = None) -> list[int]:
    """Number the distinct labels from 0 in order of appearance, going on from `numbers`, which gains them."""
    known = {} if numbers is None else numbers
    return [known.setdefault(label, len(known)) for label in labels]


def class_numbers(labels: Sequence[Hashable]) -> list[int]:
    """Number the distinct labels from 0, in an order that depends on nothing but the labels."""
    numbers: dict[Hashable, int] = {}
    numbered(sorted(set(labels), key=repr), numbers)
    return numbered(labels, numbers)


def matchable_people(samples: Sequence[Sample]) -> list[str]:
    """The people for whom `all_against_all` has a true match to find."""
    people = grouped(with_sightings(samples), lambda s: s.person)
    return [person for person, seen in people.items() if len({s.camera for s in seen}) > 1]


def all_against_all(samples: Sequence[Sample]) -> list[Protocol]:
    """Protocols for people with no official queries: each image or track, up to `MAX_QUERIES`, queries the others."""
    gallery = with_sightings(samples)
    items = tracks_of(gallery) if gallery[0].track is not None else [[sample] for sample in gallery]
    return protocols_for([s for item in items[:: math.ceil(len(items) / MAX_QUERIES)] for s in item], gallery)


def protocols_for(query: Sequence[Sample], gallery: Sequence[Sample]) -> list[Protocol]:
    """The general protocol, after the clothes-changing one if somebody changes clothes between cameras."""
    by_track = gallery[0].track is not None
    views = grouped({s._replace(path="", track=None) for s in gallery}, lambda s: s.person)
    changes = gallery[0].outfit is not None and any(
        s.outfit != other.outfit and (s.camera is None or s.camera != other.camera)
        for s in query
        for other in views.get(s.person, [])
    )
    settings: list[Setting] = ["clothes-changing", "general"] if changes else ["general"]
    return [Protocol(setting, query, gallery, setting, by_track) for setting in settings]


def with_sightings(samples: Sequence[Sample]) -> list[Sample]:
    """Where cameras tell nothing, make each track or image its own camera, so that none matches itself."""
    if len({sample.camera for sample in samples}) > 1:
        return list(samples)
    return [
        sample._replace(camera=f"{sample.outfit}/{sample.track}" if sample.track else sample.path) for sample in samples
    ]
