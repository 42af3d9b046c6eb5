"""Folders of crops with no identity labels, for distillation."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from reid_zoo.data.module import ReIDDataModule
from reid_zoo.data.samples import Kind, Sample, Split
from reid_zoo.files import fingerprint
from reid_zoo.io.images import find_images


@dataclass(eq=False)
class Unlabelled(ReIDDataModule):
    """Crops of people, at any depth below `root`. All are trained on.

    Args:
        title: What the card calls them. Without a `root`, they are in $REID_ZOO_DATA/pool/<title>.
        licence: Their terms, for the card.
    """

    name = "unlabelled"
    below = "pool"  # in $REID_ZOO_DATA

    title: str | None = None
    licence: str = ReIDDataModule.terms

    @property
    def kind(self) -> Kind:
        return "unlabelled"

    @property
    def location(self) -> Path:
        data = os.environ.get("REID_ZOO_DATA")
        root = self.root or (Path(data, self.below, self.title) if data and self.title else None)
        if root is None:
            raise ValueError(f"The {self.title or self.name} images need a root, or a title and $REID_ZOO_DATA.")
        if not (location := Path(root).expanduser()).is_dir():
            raise FileNotFoundError(f"There is no folder of {self.title or self.name} images at {location}.")
        return location

    @property
    def source(self) -> str:
        return fingerprint(os.fsencode(self.location.resolve()))

    def list_splits(self) -> list[Split]:
        return [Split([Sample(path, "") for path in find_images(self.location)], [])]

    @cached_property
    def fitting(self) -> Split:
        return self.current

    def fingerprints(self, samples: Iterable[Sample]) -> set[str]:
        return set()

    def provenance(self) -> list[dict[str, Any]]:
        about = {"name": self.name, "title": self.title, "terms": self.licence, "kind": self.kind}
        return [about | {"images": len(self.fitting.train), "fingerprints": ""}]


class Nobody(Unlabelled):
    """Crops that show no person, such as backgrounds and slivers. A model with `marks_nobody` learns to spot them."""

    name = "nobody"

    @property
    def kind(self) -> Kind:
        return "nobody"
