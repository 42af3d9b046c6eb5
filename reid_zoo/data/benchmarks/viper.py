"""VIPeR (Gray, Brennan and Tao, PETS 2007)."""

from reid_zoo.data.benchmarks.base import Benchmark, random_halves, seen_by
from reid_zoo.data.samples import Protocol, Sample, Split
from reid_zoo.io.images import find_images


class VIPeR(Benchmark):
    """632 people, once in each of two cameras. Ten seeded splits in halves, ranked in both directions."""

    name = "viper"
    homepage = "https://vision.soe.ucsc.edu/node/178"
    terms = "For research. Cite Gray, Brennan and Tao, PETS 2007."
    unpacks_to = "VIPeR"
    contents = {"cam_a": "/000_45.bmp", "cam_b": "/000_45.bmp"}

    def list_splits(self) -> list[Split]:
        # The two cameras' files pair up by their sorted order.
        views = {camera: find_images(self.folder / f"cam_{camera}") for camera in "ab"}
        if len(views["a"]) != len(views["b"]):
            raise ValueError(f"cam_a and cam_b of {self.folder} must hold the same number of images.")
        samples = [Sample(path, str(n), camera) for camera, paths in views.items() for n, path in enumerate(paths)]
        return [
            Split(train, [Protocol(f"{a}-to-{b}", seen_by(test, a), seen_by(test, b)) for a, b in ("ab", "ba")])
            for train, test in random_halves(samples)
        ]
