"""What published benchmarks share: finding their folder, and reading labels from file names."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
import scipy.io

from reid_zoo.data.module import ReIDDataModule
from reid_zoo.data.samples import Protocol, Sample, Split, partition, people_in, shuffled
from reid_zoo.io.images import find_images

TRIALS = 10


class Benchmark(ReIDDataModule):
    """A published data set in the layout in which its authors hand it out."""

    homepage: ClassVar[str] = "its owner"
    unpacks_to: ClassVar[str] = ""  # a glob
    contents: ClassVar[dict[str, str]] = {}  # globs that must match in that folder, each with a sample of what follows

    @cached_property
    def folder(self) -> Path:
        """The benchmark's own folder, whether `root` names it or a folder above it."""
        if self.root is None and not os.environ.get("REID_ZOO_DATA"):
            raise self._missing("No folder was given, and REID_ZOO_DATA is not set")
        root = Path(self.root or Path(os.environ["REID_ZOO_DATA"], self.source)).expanduser()
        parts = Path(self.unpacks_to).parts
        nearest = list(self.contents)  # what is missing from the folder that lacks least
        for base in (root / self.source, root):
            nested = (folder for start in range(len(parts)) for folder in sorted(base.glob("/".join(parts[start:]))))
            for folder in filter(Path.is_dir, (*nested, base)):
                if not (missing := [entry for entry in self.contents if not any(folder.glob(entry))]):
                    return folder
                nearest = min(nearest, missing, key=len)
        if len(nearest) < len(self.contents):
            raise self._missing(
                f"{root} has no {' and no '.join(nearest)}. For pictures of your own, use --data folder"
            )
        raise self._missing(f"It is not in {root}")

    def parse(self, subfolder: str, pattern: str) -> list[Sample]:
        """Label each image by the groups of `pattern`, which is matched against its path below `subfolder`."""
        folder, matcher = self.folder / subfolder, re.compile(pattern)
        samples, prefix = [], len(os.path.join(folder, ""))
        for path in find_images(folder):
            match = matcher.match(path[prefix:].replace(os.sep, "/"))
            if match is None:
                raise ValueError(f"{path} is not named like an image of {self.name}. Expected:\n{self._tree()}")
            samples.append(Sample(path, **{field: label(text) for field, text in match.groupdict().items()}))
        return samples

    def _missing(self, cause: str) -> FileNotFoundError:
        return FileNotFoundError(
            f"Cannot find {self.name}. {cause}.\nGet it from: {self.homepage}\nTerms: {self.terms}\n"
            f"Unpack it in $REID_ZOO_DATA/{self.source}, or give its folder as the root. Expected:\n{self._tree()}"
        )

    def _tree(self) -> str:
        return "\n".join([f"  {self.unpacks_to}/", *(f"    {entry}{rest}" for entry, rest in self.contents.items())])


def label(text: str) -> str:
    """Numbers lose their padding, so that camera 01 is camera 1."""
    return str(int(text)) if text.isdecimal() else text


def seen_by(samples: Iterable[Sample], *cameras: str) -> list[Sample]:
    return [sample for sample in samples if sample.camera in cameras]


def random_halves(samples: Sequence[Sample]) -> list[tuple[list[Sample], list[Sample]]]:
    """Ten seeded divisions of the people, each as (training samples, test samples)."""
    people = people_in(samples)
    return [partition(samples, shuffled(people, trial)[: len(people) // 2]) for trial in range(TRIALS)]


def listed_track_splits(samples: Sequence[Sample], file: Path, probe: str) -> list[Split]:
    """The splits of an `ls_set` table. A row has positions among the people, from 1, with the test half first.

    Where the table has fewer people than the two cameras share, it means those with the longest tracks.
    """
    table = read_matrix(file, "ls_set")
    frames = Counter((sample.person, sample.camera == probe) for sample in samples)
    shortest = {person: min(frames[person, True], frames[person, False]) for person in people_in(samples)}
    shared = sorted(filter(shortest.get, shortest), key=shortest.__getitem__, reverse=True)
    if len(shared) < table.max():
        raise ValueError(f"{file} divides {table.max()} people, but {len(shared)} were found beside it.")
    people = sorted(shared[: table.max()], key=int)
    splits = []
    for row in table:
        test, train = (partition(samples, (people[n - 1] for n in half))[0] for half in np.array_split(row, 2))
        query, gallery = seen_by(test, probe), [sample for sample in test if sample.camera != probe]
        splits.append(Split(train, [Protocol(f"multi-shot-{len(people)}", query, gallery, by_track=True)]))
    return splits


def read_matrix(file: Path, variable: str) -> np.ndarray:
    try:
        return np.asarray(scipy.io.loadmat(str(file))[variable], dtype=np.int64)
    except (KeyError, IndexError, ValueError, OSError, scipy.io.matlab.MatReadError) as error:
        raise ValueError(f"Cannot read the MATLAB variable {variable} from {file}: {error}") from error
