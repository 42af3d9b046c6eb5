"""`track` beside Intel's pipeline, and on empty footage beside decoding alone.

python -m benchmarks.speed.tracking [MODEL]

Intel's pipeline decodes with PyAV's threads, runs 0202 on five frames a second and 0277 INT8 on each box from a score
of 0.5, in the faster of OpenVINO's two modes. It links nothing. Ours includes linking. Models are loaded first, and
each time is the best of two runs. The 1080p videos are encoded with x264's defaults but for a fast preset.
"""

import sys
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

import reid_zoo
from benchmarks.accuracy.tracking_scores import DATA
from benchmarks.intel import MODES, Detector0202, Embedder0277
from benchmarks.speed.timing import best_of, row
from reid_zoo.io.boxes import crops_in
from reid_zoo.io.footage import open_footage
from reid_zoo.zoo.catalogue import DEFAULT_MODEL

FPS, BATCH = 5, 8
TERRACE = DATA / "terrace/terrace1-c1.mp4"


def encoded(file, frames, rate):
    with av.open(file, "w") as container:
        stream = container.add_stream("h264", rate, {"preset": "veryfast"}, width=1920, height=1080)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return file


def empty(seconds, rate):
    """A photo of a street's ground, with a sensor's noise."""
    (frame,) = open_footage(DATA / "mot/MOT16-09").frames([1])
    ground, rng = cv2.resize(frame.pixels[:180, :320], (1920, 1080)), np.random.default_rng(0)
    noisy = [(ground + rng.normal(0, 3, (1080, 1920, 1))).clip(0, 255).astype(np.uint8) for _ in range(7)]
    return (noisy[rng.integers(len(noisy))] for _ in range(seconds * rate))


def decoded(video):
    with av.open(video) as container:
        (stream := container.streams.video[0]).codec_context.thread_type = "AUTO"
        every = round(stream.average_rate / FPS)
        yield from islice(container.decode(stream), 0, None, every)


def intel(video, detector, embedder):
    frames = (frame.to_ndarray(format="bgr24") for frame in decoded(video))
    while batch := list(islice(frames, BATCH)):
        found = zip(batch, detector.in_all(batch), strict=True)
        embedder([crop for frame, own in found for crop in crops_in(frame, own.boxes, "rgb") if crop.size])


def main(name=DEFAULT_MODEL):
    cv2.setNumThreads(1)
    track = partial(reid_zoo.track, model=reid_zoo.load(name), detector=reid_zoo.load("detector"))
    peers = [(Detector0202(mode=mode), Embedder0277(mode)) for mode in MODES]
    with tempfile.TemporaryDirectory() as folder:
        street = (frame.pixels for frame in open_footage(DATA / "mot/MOT16-09").frames())
        videos = {
            "Terrace, 360 x 288": TERRACE,
            "MOT16-09, 1080p": encoded(Path(folder, "street.mp4"), street, 30),
        }
        larger = (cv2.resize(frame.pixels, (1920, 1080)) for frame in open_footage(TERRACE).frames(range(1001, 1751)))
        videos["Terrace, enlarged to 1080p"] = encoded(Path(folder, "terrace.mp4"), larger, 25)
        row("Seconds", "Length", "Intel's pipeline", "track", "Times as fast")
        for title, video in videos.items():
            theirs = min(best_of(2, partial(intel, video, *peer))[0] for peer in peers)
            ours, length = best_of(2, partial(track, video))[0], open_footage(video).times[-1]
            row(title, f"{length:.0f}", f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.2f}")
        video = encoded(Path(folder, "empty.mp4"), empty(30, 25), 25)
        decoding, ours = best_of(2, lambda: sum(1 for _ in decoded(video)))[0], best_of(2, partial(track, video))[0]
        row(
            "30 s of empty 1080p",
            f"decoding {decoding:.2f}",
            f"track {ours:.2f}",
            f"{ours / decoding:.2f} times as long",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
