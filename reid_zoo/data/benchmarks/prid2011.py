"""PRID2011 (Hirzer et al., SCIA 2011)."""

from reid_zoo.data.benchmarks.base import Benchmark, listed_track_splits, random_halves, seen_by
from reid_zoo.data.samples import Protocol, Split

SHARED_PEOPLE = 200  # above this number, the two cameras' people are unrelated
SPLITS = "train_test_splits_prid.mat"
NAME = r"cam_(?P<camera>[ab])/person_(?P<person>\d+)"


class PRID2011(Benchmark):
    """The video protocol: the 178 people with the longest tracks in both cameras, in the ten official splits."""

    name = "prid2011"
    homepage = (
        "https://www.tugraz.at/institute/icg/research/team-bischof/learning-recognition-surveillance/downloads/prid11 "
        f"({SPLITS} comes with iLIDS-VID)"
    )
    terms = "For research. Cite Hirzer et al., SCIA 2011."
    unpacks_to = "prid_2011"
    contents = {"multi_shot/cam_a": "/person_0001/0001.png", "multi_shot/cam_b": "/person_0001/0001.png", SPLITS: ""}

    @property
    def source(self) -> str:
        return PRID2011.name

    def list_splits(self) -> list[Split]:
        samples = [s._replace(track="1") for s in self.parse("multi_shot", NAME) if int(s.person) <= SHARED_PEOPLE]
        return listed_track_splits(samples, self.folder / SPLITS, probe="a")


class PRID2011SingleShot(PRID2011):
    """Ten seeded splits of the 200 shared people in halves. Camera B's other people fill the gallery to 649."""

    name = "prid2011-single-shot"
    contents = {"single_shot/cam_a": "/person_0001.png", "single_shot/cam_b": "/person_0001.png"}

    def list_splits(self) -> list[Split]:
        samples = self.parse("single_shot", NAME)
        strangers = [s for s in seen_by(samples, "b") if int(s.person) > SHARED_PEOPLE]
        return [
            Split(train, [Protocol("single-shot", seen_by(test, "a"), seen_by(test, "b") + strangers)])
            for train, test in random_halves([s for s in samples if int(s.person) <= SHARED_PEOPLE])
        ]
