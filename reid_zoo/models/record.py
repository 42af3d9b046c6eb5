"""What a checkpoint says about its weights."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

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

    def summary(self) -> dict[str, Any]:
        """What a model that holds this one says of it."""
        return {"name": self.name, "terms": {data["name"]: data["terms"] for data in self.trained_on}}

    def note_unlabelled(self, paths: Sequence[str]) -> None:
        marks = map(file_fingerprint, paths[:: 1 + len(paths) // NOTED_IMAGES])
        self.unlabelled = " ".join(sorted({*self.unlabelled.split(), *marks}))

    def saw_unlabelled(self, paths: Iterable[str]) -> bool:
        """If so, a score on these images is transductive."""
        return bool(self.unlabelled) and not set(self.unlabelled.split()).isdisjoint(map(file_fingerprint, paths))
