"""WARD (Martinel and Micheloni, CVPR Workshops 2012)."""

from reid_zoo.data.benchmarks.base import Benchmark, random_halves
from reid_zoo.data.samples import Protocol, Split


class WARD(Benchmark):
    """70 people with a track in each of three cameras. Ten seeded splits in halves; every test track is a query."""

    name = "ward"
    homepage = "https://github.com/iN1k1/CVPR2012 (toolbox/Datasets/WARD)"
    terms = "The repository's BSD-style licence. Cite Martinel and Micheloni, CVPR Workshops 2012."
    unpacks_to = "WARD"
    contents = {"????????????.png": " (person, camera and frame, four digits each)"}

    def list_splits(self) -> list[Split]:
        samples = [s._replace(track="1") for s in self.parse("", r"(?P<person>\d{4})(?P<camera>\d{4})\d{4}\.")]
        return [
            Split(train, [Protocol("general", test, test, by_track=True)]) for train, test in random_halves(samples)
        ]
