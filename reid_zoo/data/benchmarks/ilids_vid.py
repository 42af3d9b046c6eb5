"""iLIDS-VID (Wang et al., ECCV 2014)."""

from reid_zoo.data.benchmarks.base import Benchmark, listed_track_splits
from reid_zoo.data.samples import Split

SEQUENCES = "i-LIDS-VID/sequences"
SPLITS = "train-test people splits/train_test_splits_ilidsvid.mat"


class ILIDSVID(Benchmark):
    """300 people with a track in each of two cameras, in the ten official splits. Camera 1 queries camera 2."""

    name = "ilids-vid"
    homepage = "https://xiatian-zhu.github.io/downloads_qmul_iLIDS-VID_ReID_dataset.html"
    terms = "Research only. Cite Wang et al., ECCV 2014."
    unpacks_to = "iLIDS-VID"
    contents = {SEQUENCES: "/cam1/person001/cam1_person001_00317.png", SPLITS: ""}

    def list_splits(self) -> list[Split]:
        samples = [s._replace(track="1") for s in self.parse(SEQUENCES, r"cam(?P<camera>[12])/person(?P<person>\d+)/")]
        return listed_track_splits(samples, self.folder / SPLITS, probe="1")
