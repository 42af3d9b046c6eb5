"""Whole pictures with boxes around their people, for the detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from reid_zoo.data.benchmarks.unlabelled import Unlabelled
from reid_zoo.data.samples import Protocol, Sample, Split, shuffled
from reid_zoo.io.boxes import FRACTIONS
from reid_zoo.io.detections import Detections
from reid_zoo.io.images import find_images
from reid_zoo.io.text import read_text


@dataclass(eq=False)
class Pictures(Unlabelled):
    """`images/` and `labels/` below `root`, as YOLO lays them out. Class 0 is a person.

    Without a `root`, they are in $REID_ZOO_DATA/pictures/<title>.
    """

    name = "pictures"
    below = "pictures"

    def list_splits(self) -> list[Split]:
        if not all((self.location / folder).is_dir() for folder in ("images", "labels")):
            raise FileNotFoundError(f"{self.location} needs the folders images and labels, as YOLO lays them out.")
        return [Split([Sample(path, "") for path in find_images(self.location / "images")], [])]

    @cached_property
    def fitting(self) -> Split:
        by_name = {Path(sample.path).relative_to(self.location).as_posix(): sample for sample in self.current.train}
        held_back = set(shuffled(by_name, "validation")[: int(self.val_fraction * len(by_name))])
        train, validation = (
            [s for name, s in by_name.items() if (name in held_back) == side] for side in (False, True)
        )
        return Split(train, [Protocol("boxes", validation, [])] if validation else [])


def labels_of(paths: Sequence[str]) -> list[Detections]:
    """Each picture's people, in shares of its width and height. A picture without a file of labels shows nobody."""
    return [_labels(file) if file.is_file() else Detections.of() for file in map(_label_file, paths)]


def _label_file(picture: str) -> Path:
    images = next(folder for folder in Path(picture).parents if folder.name == "images")
    return (images.with_name("labels") / Path(picture).relative_to(images)).with_suffix(".txt")


def _labels(file: Path) -> Detections:
    """Rows of class, centre, size and perhaps a score."""
    rows = [line.split() for line in read_text(file).splitlines() if line.strip()]
    try:
        table = np.array([[*row, 1][:6] if len(row) <= 6 else [] for row in rows], np.float64).reshape(len(rows), 6)
    except ValueError:
        table = np.full((1, 6), np.nan)
    if not (np.abs(table[:, 1:]) <= FRACTIONS).all():
        raise ValueError(f"{file} must have rows of class, x and y of the centre, width and height, from 0 to 1.")
    people = table[table[:, 0] == 0]
    return Detections.of(
        np.hstack([people[:, 1:3] - people[:, 3:5] / 2, people[:, 1:3] + people[:, 3:5] / 2]), people[:, 5]
    )
