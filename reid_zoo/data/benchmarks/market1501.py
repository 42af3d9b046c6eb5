"""Market-1501 (Zheng et al., ICCV 2015)."""

import os
from collections.abc import Iterable

from reid_zoo.data.benchmarks.base import Benchmark
from reid_zoo.data.module import ReIDDataModule
from reid_zoo.data.samples import JUNK, Protocol, Sample, Split, people_in
from reid_zoo.files import file_fingerprint, fingerprint

FOLDERS = ("bounding_box_train", "query", "bounding_box_test")
NAME = r"(?P<person>-1|\d+)_c(?P<camera>\d+)"
# Many people keep their own pictures in this layout. The real set is told by its training people's numbers, which are
# the set bits here, and if it has been divided anew, by a few of its files.
TRAINING_PEOPLE = int(
    "1192818eed84eaac275c708bf503a63831384245addce35a2193da424824b6741d6dc81e205362200f23a4e10054d2d83fcc"
    "3f6943d984019b22c3ca8e1c9feddd49be8e6f1ef92440ac0bf5fcec9991cacf1da354b5464c1b1a7870e7ad316c665045bf"
    "f3032e366effb3a7ba70d9f878b73528bc787dae1b4334fa3099487729550b0e762f69b8ef9ce767dbcf82e5793cb9fa663c"
    "af0086b33528cf2eb503e15b56aa433fb2d5c0f0f9d2ae7cdf1ea556b07b0b31cc2958d01c84",
    16,
)
KNOWN_FILES = {
    "0002_c1s1_000451_03.jpg": "76fe82a12cdf",
    "0148_c1s1_031251_01.jpg": "82aa6e922ce8",
    "0268_c6s1_068126_02.jpg": "e15b6e4c4d2b",
    "0390_c5s1_116270_01.jpg": "12a9abd19df8",
    "0556_c3s1_161158_05.jpg": "07d85040c804",
    "0667_c6s2_046368_01.jpg": "5a1311e8cb02",
    "0780_c5s2_082127_02.jpg": "16e86b4994af",
    "0948_c5s2_120299_01.jpg": "bc0d2ab8559e",
    "1116_c4s5_016354_03.jpg": "ee9974e21841",
    "1313_c1s5_060241_01.jpg": "d64356971093",
}


class Market1501(Benchmark):
    """Six cameras. Person -1 is junk and is dropped; person 0000 marks distractors, which stay in the gallery."""

    name = "market1501"
    homepage = "https://zheng-lab-anu.github.io/Project/project_reid.html"
    terms = "Research only; no redistribution and no commercial use. Cite Zheng et al., ICCV 2015."
    unpacks_to = "Market-1501-v15.09.15"
    contents = dict.fromkeys(FOLDERS, "/0002_c1s1_000451_03.jpg")

    genuine = True  # until its files say otherwise

    @property
    def source(self) -> str:
        return self.name if self.genuine else fingerprint(os.fsencode(self.folder.resolve()))

    def fingerprints(self, samples: Iterable[Sample]) -> set[str]:
        return super().fingerprints(samples) if self.genuine else {file_fingerprint(s.path) for s in samples}

    def list_splits(self) -> list[Split]:
        train, query, gallery = ([s for s in self.parse(folder, NAME) if s.person != JUNK] for folder in FOLDERS)
        if not _is_market(train, [*query, *gallery]):
            self.genuine = False
            vars(self).update(name="market-layout", terms=ReIDDataModule.terms)
        return [Split(train, [Protocol("general", query, gallery)])]


def _is_market(train: list[Sample], test: list[Sample]) -> bool:
    if all(TRAINING_PEOPLE >> int(person) & 1 for person in people_in(train)):
        return True
    named = ((s.path, KNOWN_FILES.get(os.path.basename(s.path))) for s in (*train, *test))
    return any(mark and file_fingerprint(path) == mark for path, mark in named)
