"""The user's own images, labelled by their folders or by a table."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from reid_zoo.data.cameras import seem_cameras
from reid_zoo.data.module import MIN_PEOPLE, ReIDDataModule
from reid_zoo.data.samples import (
    JUNK,
    Sample,
    Split,
    all_against_all,
    matchable_people,
    partition,
    people_in,
    protocols_for,
    shuffled,
)
from reid_zoo.data.table import SPLITS, read_table
from reid_zoo.files import file_fingerprint, fingerprint
from reid_zoo.io.images import find_images

SPLIT_FOLDERS = {
    *SPLITS,
    "val",
    "valid",
    "validation",
    "training",
    "testing",
    "probe",
    "bounding_box_train",
    "bounding_box_test",
}


@dataclass(eq=False)
class OwnData(ReIDDataModule):
    """Divides labelled images by person into training and test people.

    Args:
        test_fraction: Share of the people kept for the test. 0 trains on all of them and 1 tests on all.
    """

    test_fraction: float = 0.3

    @property
    def location(self) -> Path:
        if self.root is None:
            raise ValueError(f"The {self.name} data needs a root: give --data.root to fit, or --root to evaluate.")
        location = Path(self.root).expanduser()
        if not location.exists():
            raise FileNotFoundError(f"There is nothing at {location}.")
        return location

    @property
    def source(self) -> str:
        return fingerprint(os.fsencode(self.location.resolve()))

    def fingerprints(self, samples: Iterable[Sample]) -> set[str]:
        # Private names could be guessed from a hash, and files get moved and relabelled. Their bytes do neither.
        return {file_fingerprint(sample.path) for sample in samples}

    def provenance(self) -> list[dict[str, Any]]:
        return [entry | {"source": self.source, "test_fraction": self.test_fraction} for entry in super().provenance()]

    def divided(self, samples: Sequence[Sample]) -> Split:
        if not 0 <= self.test_fraction <= 1:
            raise ValueError(f"test_fraction must be between 0 and 1, not {self.test_fraction}.")
        if self.test_fraction == 0:
            return Split(samples, [])
        people, candidates = len(people_in(samples)), shuffled(matchable_people(samples), "test")
        if len(candidates) < MIN_PEOPLE:
            raise ValueError(
                f"A test needs {MIN_PEOPLE} people each seen twice, by different cameras if there are several. "
                f"{self.location} has {len(candidates)} among its {people}. test_fraction 0 trains without a test."
            )
        if self.test_fraction == 1:
            return Split([], all_against_all(samples))
        count = max(MIN_PEOPLE, min(round(len(candidates) * self.test_fraction), people - MIN_PEOPLE))
        test, train = partition(samples, candidates[:count])
        return Split(train, all_against_all(test))

    def as_given(self, parts: Mapping[Any, Sequence[Sample]]) -> Split:
        """Samples that the user has divided, by the names of `SPLITS`."""
        train, test, query, gallery = (list(parts.get(part, [])) for part in SPLITS)
        if bool(query) != bool(gallery) or (test and query):
            raise ValueError(f"{self.location} must have either test, or both query and gallery.")
        if both := set(people_in(train)) & set(people_in(test + query + gallery)):
            raise ValueError(f"{self.location} puts {min(both)} among both the training and the test people.")
        return Split(train, all_against_all(test) if test else protocols_for(query, gallery) if query else [])


class PeopleFolders(OwnData):
    """root/<person>/[<camera>/[<track>/]]<image>"""

    name = "folder"
    layouts: ClassVar[tuple[tuple[str, ...], ...]] = (("person",), ("person", "camera"), ("person", "camera", "track"))

    def list_splits(self) -> list[Split]:
        paths = find_images(self.location)
        tops = {Path(path).parts[len(self.location.parts)] for path in paths}
        if not (splits := {top for top in tops if top.casefold() in SPLIT_FOLDERS}):
            return [self.divided(self._samples(self.location, paths))]
        if others := {top for top in tops if top.casefold() not in SPLITS}:
            raise ValueError(
                f"{self.location} has {min(splits)}/, as if it were divided already, but also {min(others)}. Expected "
                "only train, and test or both query and gallery. For Market-1501's layout, use --data market1501."
            )
        folders = {top.casefold(): self.location / top for top in tops}
        return [self.as_given({part: self._samples(folder, find_images(folder)) for part, folder in folders.items()})]

    def _samples(self, root: Path, paths: list[str]) -> list[Sample]:
        folders = [Path(path).parts[len(root.parts) : -1] for path in paths]
        layout = next((levels for levels in self.layouts if len(levels) == len(folders[0])), None)
        for path, names in zip(paths, folders, strict=True):
            if layout is None or len(names) != len(layout):
                trees = " or ".join("/".join(f"<{level}>" for level in (*levels, "image")) for levels in self.layouts)
                unlike = f", unlike {paths[0]}" if layout else ""
                raise ValueError(f"{path} is {len(names)} folders deep{unlike}. Expected, throughout: {trees}.")
        labels = (dict(zip(layout or (), names, strict=True)) for names in folders)
        samples = [self._sample(path, given) for path, given in zip(paths, labels, strict=True)]
        self._refuse_swapped_levels(samples)
        return [sample for sample in samples if sample.person != JUNK]

    def _refuse_swapped_levels(self, samples: list[Sample]) -> None:
        """Read the wrong way round, a tree still gets a score."""
        people, cameras = people_in(samples), {sample.camera for sample in samples if sample.camera}
        if seem_cameras(people, cameras):
            raise ValueError(
                f"Read as {self.name} data, {self.location} has {len(people)} people, such as {people[0]!r}, and "
                f"{len(cameras)} cameras, so its levels seem swapped. --data folder reads "
                "<person>/<camera>, and --data tracks <camera>/<person>. If it is right, use --data table."
            )

    def _sample(self, path: str, labels: dict[str, str]) -> Sample:
        return Sample(path, **labels)


class CameraFolders(PeopleFolders):
    """root/<camera>/<person>/[<track>/]<frame>. Without track folders, a person's frames in a camera are one track."""

    name = "tracks"
    layouts = (("camera", "person"), ("camera", "person", "track"))

    def _sample(self, path: str, labels: dict[str, str]) -> Sample:
        return Sample(path, **{"track": "1"} | labels)


class LabelTable(OwnData):
    """A CSV file with the columns path and person, and optionally camera, outfit, track and split."""

    name = "table"

    def list_splits(self) -> list[Split]:
        parts = read_table(self.location)
        return [self.divided(parts[None]) if None in parts else self.as_given(parts)]
