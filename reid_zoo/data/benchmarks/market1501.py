"""Market-1501 (Zheng et al., ICCV 2015)."""

from reid_zoo.data.benchmarks.base import Benchmark
from reid_zoo.data.samples import JUNK, Protocol, Split

FOLDERS = ("bounding_box_train", "query", "bounding_box_test")
NAME = r"(?P<person>-1|\d+)_c(?P<camera>\d+)"


class Market1501(Benchmark):
    """Six cameras. Person -1 is junk and is dropped; person 0000 marks distractors, which stay in the gallery."""

    name = "market1501"
    homepage = "https://zheng-lab.cecs.anu.edu.au/Project/project_reid.html"
    terms = "Research only; no redistribution and no commercial use. Cite Zheng et al., ICCV 2015."
    unpacks_to = "Market-1501-v15.09.15"
    contents = dict.fromkeys(FOLDERS, "/0002_c1s1_000451_03.jpg")

    def list_splits(self) -> list[Split]:
        train, query, gallery = ([s for s in self.parse(folder, NAME) if s.person != JUNK] for folder in FOLDERS)
        return [Split(train, [Protocol("general", query, gallery)])]
