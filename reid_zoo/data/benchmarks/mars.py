"""MARS (Zheng et al., ECCV 2016)."""

from collections.abc import Iterable

from reid_zoo.data.benchmarks.base import Benchmark, read_matrix
from reid_zoo.data.samples import JUNK, Protocol, Sample, Split, people_in
from reid_zoo.files import fingerprint

INFO = ("train_name.txt", "test_name.txt", "tracks_train_info.mat", "tracks_test_info.mat", "query_IDX.mat")


class MARS(Benchmark):
    """Tracks from six cameras. As in the official code, the gallery includes the query tracks."""

    name = "mars"
    homepage = (
        "https://zheng-lab-anu.github.io/Project/project_mars.html "
        "(info/ is in https://github.com/liangzheng06/MARS-evaluation)"
    )
    terms = "Research only. Cite Zheng et al., ECCV 2016."
    unpacks_to = "MARS"
    contents = {
        **dict.fromkeys(("bbox_train", "bbox_test"), "/0001/0001C1T0001F001.jpg"),
        **{f"info/{file}": "" for file in INFO},
    }

    def fingerprints(self, samples: Iterable[Sample]) -> set[str]:
        """It was cut from Market-1501's videos and numbers people alike, but divides them in another way."""
        people = people_in(samples)
        return {
            fingerprint(f"{source}/{person}".encode()) for source in (self.source, "market1501") for person in people
        }

    def list_splits(self) -> list[Split]:
        train, test = self._tracks("train"), self._tracks("test")
        queries = read_matrix(self.folder / "info/query_IDX.mat", "query_IDX").ravel()
        query = [frame for number in queries for frame in test[number - 1]]
        gallery = [frame for track in test for frame in track]
        return [Split([f for track in train for f in track], [Protocol("general", query, gallery, by_track=True)])]

    def _tracks(self, side: str) -> list[list[Sample]]:
        """Every track in the official order. A junk track keeps its place but has no frames."""
        file, images = self.folder / f"info/{side}_name.txt", self.folder / f"bbox_{side}"
        names = file.read_text(encoding="utf-8-sig").split()
        table = read_matrix(self.folder / f"info/tracks_{side}_info.mat", f"track_{side}_info")
        if table[:, 1].max() != len(names):
            raise ValueError(f"{file} lists {len(names)} frames, but its tracks need {table[:, 1].max()}.")
        tracks = []
        for number, (first, last, person, camera) in enumerate(table.tolist()):
            labels = str(person), str(camera), None, str(number)
            frames = [] if str(person) == JUNK else names[first - 1 : last]
            tracks.append([Sample(f"{images}/{name[:4]}/{name}", *labels) for name in frames])
        return tracks
