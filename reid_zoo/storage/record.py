"""What a checkpoint says about its weights."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from reid_zoo.files import file_fingerprint

NOTED_IMAGES = 200


@dataclass
class Record:
    """Where a model's weights come from and how they scored."""

    name: str | None = None
    trained_on: list[dict[str, Any]] = field(default_factory=list)  # DataModules' `provenance`, earliest first
    training: dict[str, Any] = field(default_factory=dict)  # recipe, seed, hardware
    scores: list[dict[str, Any]] = field(default_factory=list)
    calibration: dict[str, Any] = field(default_factory=dict)  # how the threshold was found
    unlabelled: str = ""  # fingerprints of some of the images that it learnt from without labels
    teachers: list[str] = field(default_factory=list)
    outside: list[dict[str, str]] = field(default_factory=list)  # name and terms of others' models that shaped it

    @classmethod
    def in_config(cls, config: Mapping[str, Any]) -> Self:
        return cls(**{field.name: config[field.name] for field in fields(cls) if field.name in config})

    @property
    def data_name(self) -> str | None:
        """The latest training data, as a model's name states it."""
        return self.trained_on[-1].get("part_of", self.trained_on[-1]["name"]) if self.trained_on else None

    def inherit(self, other: Record) -> None:
        """Take on all that another model has learnt from: it must not be tested on, and its terms apply."""
        for part in ("trained_on", "teachers", "outside"):
            own = getattr(self, part)
            own += [entry for entry in getattr(other, part) if entry not in own]
        self._note(other.unlabelled.split())

    def note_teacher(self, name: str, teacher: Record) -> None:
        self.inherit(teacher)
        self.inherit(Record(teachers=[name]))

    def note_training(self, sets: Sequence[dict[str, Any]]) -> None:
        self.trained_on = [*(data for data in self.trained_on if data not in sets), *sets]

    def note_unlabelled(self, paths: Sequence[str]) -> None:
        self._note(map(file_fingerprint, paths[:: 1 + len(paths) // NOTED_IMAGES]))

    def saw_unlabelled(self, paths: Iterable[str]) -> bool:
        """Whether it learnt from some of these images without labels, which makes a score on them transductive."""
        return bool(self.unlabelled) and not set(self.unlabelled.split()).isdisjoint(map(file_fingerprint, paths))

    def require_true_name(self, name: str, data_names: Iterable[str]) -> None:
        """A name that ends in one of `data_names`, before any such `-v2`, promises weights trained on that."""
        stem = re.sub(r"-v\d+$", "", name)
        claimed = max((data for data in data_names if stem.endswith(f"-{data}")), key=len, default=None)
        if claimed not in (None, self.data_name):
            actual = self.data_name or "no recorded data"
            raise ValueError(f"The name {name} says that the model was trained on {claimed}, but it was on {actual}.")

    def summary(self) -> dict[str, Any]:
        """What a model that holds this one says of it."""
        return {"name": self.name, "terms": {data["name"]: data["terms"] for data in self.trained_on}}

    def _note(self, marks: Iterable[str]) -> None:
        self.unlabelled = " ".join(sorted({*self.unlabelled.split(), *marks}))
