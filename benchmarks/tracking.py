"""`track` and `Tracker` on Terrace's two cameras, and `track` beside ByteTrack on two MOT16 sequences.

python benchmarks/tracking.py [MODEL...]

All take the default detector's boxes at 5 frames a second. `track` is scored on every frame of Terrace. `Tracker` and
ByteTrack give no boxes in between, so they, and `track` beside ByteTrack, are scored on the frames that were looked at.
"""

import sys

import numpy as np
import supervision
import torch
from trackers import ByteTrackTracker
from tracking_scores import DATA, TERRACE_FRAMES, mot_labels, scores, terrace_labels

import reid_zoo
from reid_zoo.video.detection import DEFAULT_DETECTOR, Detector, Remembered
from reid_zoo.video.reading import open_footage
from reid_zoo.zoo.catalogue import DEFAULT_MODEL

FPS, TERRACE_OVERLAP = 5, 0.4
DETECTOR = Detector(DEFAULT_DETECTOR, torch.device("cpu"))


def detected(source):
    footage = open_footage(source)
    detect = Remembered(DETECTOR, footage)
    for number, frame in footage.frames(footage.sampled(FPS)):
        yield number, footage.times[number - 1], frame, detect(number, frame).boxes


def rows_of(number, people, boxes):
    return [[number, p, *box[:2], *(box[2:] - box[:2])] for p, box in zip(people, boxes, strict=True) if p >= 0]


def terrace(model):
    videos, labels = [DATA / f"terrace/terrace1-c{n}.mp4" for n in range(2)], list(map(terrace_labels, range(2)))
    found = reid_zoo.track(videos, model=model, progress=True)
    tracker, live = reid_zoo.Tracker(model), ([], [])
    for both in zip(*map(detected, videos), strict=True):
        for camera, (number, time, frame, boxes) in enumerate(both):
            live[camera].extend(rows_of(number, tracker.update(frame, boxes, str(camera), time, color="rgb"), boxes))
    for name, rows, step, people in (
        ("track", list(found.boxes.values()), 1, len(found.portraits)),
        ("Tracker", list(map(np.array, live)), 5, len(tracker)),
    ):
        pairs, middle = list(zip(labels, rows, strict=True)), TERRACE_FRAMES // 2 + 1
        whole, half = (scores(pairs, TERRACE_OVERLAP, range(start, TERRACE_FRAMES + 1, step)) for start in (1, middle))
        print(
            f"{model.title} | Terrace | {name} | IDF1 {whole:.1f}, second half {half:.1f} | {people} people", flush=True
        )


def mot(models, sequence):
    tracker, rows, frames = ByteTrackTracker(frame_rate=FPS), [], []
    for number, _, _, boxes in detected(DATA / "mot" / sequence):
        found = tracker.update(supervision.Detections(boxes, confidence=np.ones(len(boxes))))
        rows += rows_of(number, found.tracker_id, found.xyxy)
        frames.append(number)
    results = {"ByteTrack": np.array(rows)}
    results |= {m.title: reid_zoo.track(DATA / "mot" / sequence, model=m).boxes[sequence] for m in models}
    for name, rows in results.items():
        idf1, hota = (scores([(mot_labels(sequence), rows)], frames=frames, hota=hota) for hota in (False, True))
        print(f"{name} | {sequence} | IDF1 {idf1:.1f} | HOTA {hota:.1f}", flush=True)


def main(*names):
    models = list(map(reid_zoo.load, names or [DEFAULT_MODEL]))
    for model in models:
        terrace(model)
    for sequence in ("MOT16-09", "MOT16-11"):
        mot(models, sequence)


if __name__ == "__main__":
    main(*sys.argv[1:])
