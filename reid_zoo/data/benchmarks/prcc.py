"""PRCC (Yang, Wu and Zheng, TPAMI 2019)."""

from pathlib import Path

from reid_zoo.data.benchmarks.base import TRIALS, Benchmark, seen_by
from reid_zoo.data.samples import Protocol, Sample, Setting, Split, grouped, shuffled

OUTFITS = {"A": "1", "B": "1", "C": "2"}
QUERY_CAMERAS: dict[Setting, str] = {"clothes-changing": "C", "same-clothes": "B"}


class PRCC(Benchmark):
    """Camera A is the gallery: whole (multi-shot), or one image a person in ten draws (single-shot).

    The `val` folder shows the training people again, so it cannot validate and is not read.
    """

    name = "prcc"
    homepage = "https://www.isee-ai.cn/~yangqize/clothing.html"
    terms = "Academic research only. Cite Yang, Wu and Zheng, TPAMI 2019."
    unpacks_to = "prcc/rgb"
    contents = {"train": "/092/A_cropped_rgb001.jpg", **{f"test/{c}": "/001/cropped_rgb001.jpg" for c in OUTFITS}}

    def list_splits(self) -> list[Split]:
        train = _dressed(self.parse("train", r"(?P<person>\d+)/(?P<camera>[ABC])_"))
        test = _dressed(self.parse("test", r"(?P<camera>[ABC])/(?P<person>\d+)/"))
        gallery = seen_by(test, "A")
        galleries = [("multi-shot", gallery), *(("single-shot", _one_each(gallery, n)) for n in range(TRIALS))]
        protocols = [
            Protocol(f"{setting}-{shots}", seen_by(test, camera), drawn, setting)
            for shots, drawn in galleries
            for setting, camera in QUERY_CAMERAS.items()
        ]
        return [Split(train, protocols)]


def _dressed(samples: list[Sample]) -> list[Sample]:
    return [sample._replace(outfit=OUTFITS[str(sample.camera)]) for sample in samples]


def _one_each(gallery: list[Sample], trial: int) -> list[Sample]:
    by_name = ({Path(s.path).name: s for s in samples} for samples in grouped(gallery, lambda s: s.person).values())
    return [images[shuffled(images, f"{trial}/{n}")[0]] for n, images in enumerate(by_name)]
