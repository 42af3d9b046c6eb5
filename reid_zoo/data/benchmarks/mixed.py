"""Several data sets in one run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

from reid_zoo.data.module import ReIDDataModule
from reid_zoo.data.samples import Kind, Protocol, Sample, Split, samples_in


@dataclass(eq=False)
class Mixed(ReIDDataModule):
    """Fills each batch from several sets, each by its `share`. Each labelled set is validated and tested too.

    Args:
        sets: Benchmarks, your own data, and unlabelled folders. Each keeps its labels, cache and terms. Another
            `Mixed` stands for its own sets, with their shares.
    """

    name = "mixed"

    sets: list[ReIDDataModule] = field(default_factory=list)

    @cached_property
    def parts(self) -> Sequence[ReIDDataModule]:
        if not self.sets:
            raise ValueError("mixed needs a list of sets, such as --data.sets+ market1501 --data.sets+ unlabelled.")
        for one in self.sets:
            one.skip_unreadable |= self.skip_unreadable
        parts = [part for one in self.sets for part in one.parts]
        if len({(one.source, one.kind) for one in parts}) < len(parts):
            raise ValueError("mixed lists a set twice. To draw on it more often, raise its share.")
        return sorted(parts, key=lambda one: get_args(Kind).index(one.kind))

    def list_splits(self) -> list[Split]:
        return [self._joined([one.current for one in self.parts])]

    @cached_property
    def fitting(self) -> Split:
        trained = self.provenance()
        for one in self.parts:
            if one.shows_trained_people([*one.fitting.protocols, *one.current.protocols], trained):
                raise ValueError(
                    f"Another set trains on validation or test people of {one.name}. If it is the same data, give "
                    "both the same split, val_fraction and test_fraction."
                )
        return self._joined([one.fitting for one in self.parts])

    def summary(self) -> str:
        return "\n".join(one.summary() for one in self.parts)

    def fingerprints(self, samples: Iterable[Sample]) -> set[str]:
        paths = {sample.path for sample in samples}
        held = ((one, (*one.current.train, *samples_in(one.current.protocols))) for one in self.parts)
        return {mark for one, own in held for mark in one.fingerprints(s for s in own if s.path in paths)}

    def provenance(self) -> list[dict[str, Any]]:
        return [entry | {"part_of": self.name} for one in self.parts for entry in one.provenance()]

    def _joined(self, splits: list[Split]) -> Split:
        train = [
            sample._replace(person=f"{number}/{sample.person}", camera=f"{number}/{sample.camera}")
            for number, split in enumerate(splits)
            for sample in split.train
        ]
        protocols: list[Protocol] = []
        names: dict[str, str] = {}
        for number, (one, split) in enumerate(zip(self.parts, splits, strict=True), 1):
            if one.source not in names:  # a set may come once with its labels and once without
                names[one.source] = f"{one.name}-{number}" if one.name in names.values() else one.name
                protocols += [replace(p, name=f"{names[one.source]}/{p.name}") for p in split.protocols]
        return Split(train, protocols)
