"""LTCC (Qian et al., ACCV 2020)."""

from reid_zoo.data.benchmarks.base import Benchmark
from reid_zoo.data.samples import Protocol, Setting, Split

FOLDERS = ("train", "query", "test")
NAME = r"(?P<person>\d+)_(?P<outfit>\d+)_c(?P<camera>\d+)_"
SETTINGS: tuple[Setting, ...] = ("clothes-changing", "general", "same-clothes")


class LTCC(Benchmark):
    """Twelve cameras; most people change clothes."""

    name = "ltcc"
    homepage = "https://naiq.github.io/LTCC_Perosn_ReID.html"
    terms = "Research only, under an agreement signed with the authors. Cite Qian et al., ACCV 2020."
    unpacks_to = "LTCC_ReID"
    contents = dict.fromkeys(FOLDERS, "/074_5_c6_009566.png")

    def list_splits(self) -> list[Split]:
        train, query, gallery = (self.parse(folder, NAME) for folder in FOLDERS)
        return [Split(train, [Protocol(setting, query, gallery, setting) for setting in SETTINGS])]
