"""`track` on the first 30 seconds of both Terrace videos, beside its detector's and its embedder's own time.

python benchmarks/speed_track.py
"""

import os
import tempfile
import time
from collections import Counter
from pathlib import Path

import av

import reid_zoo
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.video.detection import Detector

SECONDS, RATE = 30, 25
spent = Counter()


def timed(owner, name):
    function = getattr(owner, name)

    def wrapper(*arguments, **options):
        start = time.perf_counter()
        result = function(*arguments, **options)
        spent[owner] += time.perf_counter() - start
        return result

    setattr(owner, name, wrapper)


def shortened(source, folder):
    with av.open(source) as whole, av.open(target := folder / source.name, "w") as part:
        stream = part.add_stream_from_template(whole.streams.video[0])
        for _, packet in zip(range(SECONDS * RATE), whole.demux(video=0), strict=False):
            packet.stream = stream
            part.mux(packet)
    return target


def main():
    timed(Detector, "__call__")
    timed(ReIDModel, "embed_boxes")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["REID_ZOO_CACHE"] = folder  # so that it detects afresh
        videos = [shortened(file, Path(folder)) for file in Path(os.environ["REID_ZOO_DATA"]).glob("terrace/*.mp4")]
        model, start = reid_zoo.load(), time.perf_counter()
        reid_zoo.track(videos, model=model).save(Path(folder, "found"))
        whole, length = time.perf_counter() - start, SECONDS * len(videos)
    parts = f"detector {spent[Detector] / length:.2f}, embedder {spent[ReIDModel] / length:.2f}"
    print(f"{whole / length:.2f} s a second of video ({parts}) | {whole / spent.total():.2f} times their own time")


if __name__ == "__main__":
    main()
