"""VC-Clothes (Wan et al., CVPR Workshops 2020)."""

from reid_zoo.data.benchmarks.base import Benchmark, seen_by
from reid_zoo.data.samples import Protocol, Split

FOLDERS = ("train", "query", "gallery")
NAME = r"(?P<person>\d+)-(?P<camera>\d+)-(?P<outfit>\d+)-"
CAMERAS = {"clothes-changing": "34", "general": "1234", "same-clothes": "23"}


class VCClothes(Benchmark):
    """Rendered people. Each protocol is a choice of cameras, ranked under the general rule."""

    name = "vc-clothes"
    homepage = "https://wanfb.github.io/dataset.html"
    terms = "For research. Cite Wan et al., CVPR Workshops 2020."
    unpacks_to = "VC-Clothes"
    contents = dict.fromkeys(FOLDERS, "/0121-04-01-02.jpg")

    def list_splits(self) -> list[Split]:
        train, query, gallery = (self.parse(folder, NAME) for folder in FOLDERS)
        protocols = [Protocol(name, seen_by(query, *kept), seen_by(gallery, *kept)) for name, kept in CAMERAS.items()]
        return [Split(train, protocols)]
