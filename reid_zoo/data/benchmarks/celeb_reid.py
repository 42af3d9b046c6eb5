"""Celeb-reID (Huang et al., TCSVT 2019)."""

from reid_zoo.data.benchmarks.base import Benchmark
from reid_zoo.data.samples import Protocol, Sample, Split


class CelebReID(Benchmark):
    """Street photographs. As in its authors' code, the digit after the person counts as the camera."""

    name = "celeb-reid"
    homepage = "https://github.com/Huang-3/Celeb-reID"
    terms = "Research only; no redistribution and no commercial use. Cite Huang et al., TCSVT 2019."
    unpacks_to = "Celeb-reID"
    contents = dict.fromkeys(("train", "query", "gallery"), "/1_1_0.jpg")

    def list_splits(self) -> list[Split]:
        protocol = Protocol("general", self._people("query", "test"), self._people("gallery", "test"))
        return [Split(self._people("train", "train"), [protocol])]

    def _people(self, folder: str, side: str) -> list[Sample]:
        # A number need not mean the same person on both sides.
        return [s._replace(person=f"{side}-{s.person}") for s in self.parse(folder, r"(?P<person>\d+)_(?P<camera>\d)")]
