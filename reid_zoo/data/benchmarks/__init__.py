"""One DataModule for each benchmark, and for the user's own data."""

from reid_zoo.data.benchmarks.celeb_reid import CelebReID
from reid_zoo.data.benchmarks.cuhk03 import CUHK03, CUHK03Labeled
from reid_zoo.data.benchmarks.folder import CameraFolders, LabelTable, PeopleFolders
from reid_zoo.data.benchmarks.ilids_vid import ILIDSVID
from reid_zoo.data.benchmarks.ltcc import LTCC
from reid_zoo.data.benchmarks.market1501 import Market1501
from reid_zoo.data.benchmarks.mars import MARS
from reid_zoo.data.benchmarks.mixed import Mixed
from reid_zoo.data.benchmarks.msmt17 import MSMT17
from reid_zoo.data.benchmarks.pictures import Pictures
from reid_zoo.data.benchmarks.prcc import PRCC
from reid_zoo.data.benchmarks.prid2011 import PRID2011, PRID2011SingleShot
from reid_zoo.data.benchmarks.synthetic import Synthetic
from reid_zoo.data.benchmarks.unlabelled import Nobody, Unlabelled
from reid_zoo.data.benchmarks.vc_clothes import VCClothes
from reid_zoo.data.benchmarks.viper import VIPeR
from reid_zoo.data.benchmarks.ward import WARD
from reid_zoo.data.module import ReIDDataModule

BENCHMARKS: dict[str, type[ReIDDataModule]] = {
    benchmark.name: benchmark
    for benchmark in (
        *(Market1501, MSMT17, CUHK03, CUHK03Labeled, VIPeR),
        *(LTCC, PRCC, VCClothes, CelebReID),
        *(PRID2011, PRID2011SingleShot, ILIDSVID, MARS, WARD),
        *(Synthetic, PeopleFolders, CameraFolders, LabelTable),
        *(Unlabelled, Nobody, Pictures, Mixed),
    )
}


def benchmark_class(name: str) -> type[ReIDDataModule]:
    if name not in BENCHMARKS:
        raise ValueError(f"There is no data called {name!r}. Choose from: {', '.join(BENCHMARKS)}.")
    return BENCHMARKS[name]
