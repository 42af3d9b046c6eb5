"""MSMT17 (Wei et al., CVPR 2018)."""

import re

from reid_zoo.data.benchmarks.base import Benchmark, label
from reid_zoo.data.samples import Protocol, Sample, Split

LINE = re.compile(r"(?P<path>\S+/\d+_\d+_(?P<camera>\d+)_\S+)\s+(?P<person>\d+)")


class MSMT17(Benchmark):
    """Version 1, or version 2 with its blurred faces. Training takes the official `train` and `val` lists together."""

    name = "msmt17"
    homepage = "its authors, on request; see https://www.pkuvmc.com/dataset.html"
    terms = "Academic research only, under an agreement signed with the authors. Cite Wei et al., CVPR 2018."
    unpacks_to = "MSMT17_V[12]"
    contents = {
        "*train*/": "0000/0000_000_01_0303morning_0008_0.jpg (train/ or mask_train_v2/)",
        "*test*/": "0000/0000_000_01_0303morning_0015_0.jpg (test/ or mask_test_v2/)",
        **{f"list_{part}.txt": "" for part in ("train", "val", "query", "gallery")},
    }

    def list_splits(self) -> list[Split]:
        train = self._listed("train", "train") + self._listed("val", "train")
        return [Split(train, [Protocol("general", self._listed("query", "test"), self._listed("gallery", "test"))])]

    def _listed(self, part: str, side: str) -> list[Sample]:
        images = self.folder / side if (self.folder / side).is_dir() else self.folder / f"mask_{side}_v2"
        file, samples = self.folder / f"list_{part}.txt", []
        for line in filter(None, map(str.strip, file.read_text(encoding="utf-8-sig").splitlines())):
            match = LINE.fullmatch(line)
            if match is None:
                raise ValueError(f"{file} has the line {line!r}. Expected an image's path and a person's number.")
            # Both sides number their people from 0.
            samples.append(Sample(f"{images}/{match['path']}", f"{side}-{match['person']}", label(match["camera"])))
        return samples
