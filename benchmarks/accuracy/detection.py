"""The detector's best F1 at an overlap of 0.5, and its time, beside others'.

python -m benchmarks.accuracy.detection [DETECTOR...]

A detector is what `track` takes, or 0202 for Intel's person-detection-0202 in OpenVINO. The five sequences count with
20 evenly spaced frames each; in MOT16, people who are under half visible and its other classes of people are ignored.
The photos are the pictures of Open Images that scripts/label_pictures.py holds back.
"""

import sys
import time

import numpy as np

from benchmarks.accuracy.tracking_scores import DATA
from benchmarks.intel import Detector0202
from reid_zoo.data.benchmarks.pictures import labels_of
from reid_zoo.evaluation.detection import detection_scores
from reid_zoo.io.detections import Detections
from reid_zoo.io.images import as_array, find_images
from reid_zoo.tracking.detectors import PersonDetector

SEQUENCES, FRAMES = ("MOT16-09", "MOT16-11", "PETS09-S2L1", "TUD-Stadtmitte", "KITTI-17"), 20
OTHER_PEOPLE = (1, 2, 7, 8, 12)  # MOT16's classes: on foot, on a vehicle, static, distractor, reflection
MIN_SCORE = 0.1


def sequence(name):
    files, rows = (
        find_images(DATA / "mot" / name / "img1"),
        np.loadtxt(DATA / "mot" / name / "gt/gt.txt", delimiter=","),
    )
    sure = rows[:, 6] == 1
    if name.startswith("MOT16"):
        sure &= (rows[:, 7] == 1) & (rows[:, 8] >= 0.5)
        rows, sure = (part[np.isin(rows[:, 7], OTHER_PEOPLE)] for part in (rows, sure))
    labels = Detections.of(np.c_[rows[:, 2:4] - 1, rows[:, 2:4] - 1 + rows[:, 4:6]], sure)
    for number in np.linspace(0, len(files) - 1, FRAMES).round().astype(int):
        frame, own = as_array(files[number], "rgb"), labels[rows[:, 0] == number + 1]
        yield frame, Detections.of(own.boxes.clip(0, frame.shape[1::-1] * 2), own.scores)


def photos(title):
    files = find_images(DATA / "pictures" / title / "images")
    for file, labels in zip(files, labels_of(files), strict=True):
        frame = as_array(file, "rgb")
        yield frame, Detections.of(labels.boxes * (frame.shape[1::-1] * 2), labels.scores)


def turned(pictures):
    """By a right angle."""
    for frame, labels in pictures:
        left, top, right, bottom = labels.boxes.T
        boxes = np.c_[top, frame.shape[1] - right, bottom, frame.shape[1] - left]
        yield np.rot90(frame).copy(), Detections.of(boxes, labels.scores)


def measured(detect, pictures):
    """F1, the score at which it is reached, and milliseconds a picture."""
    frames, labels = zip(*pictures, strict=True)
    detect(frames[0])
    start = time.perf_counter()
    found = list(map(detect, frames))
    seconds, scores = time.perf_counter() - start, detection_scores(zip(found, labels, strict=True))
    return 100 * scores["F1"], scores["best_score"], 1000 * seconds / len(frames)


def main(*names):
    for name in names or ("detector", "0202", "facebook/detr-resnet-50"):
        detect = Detector0202(MIN_SCORE) if name == "0202" else PersonDetector(name, min_score=MIN_SCORE).whole
        rows = np.array([measured(detect, sequence(title)) for title in SEQUENCES])
        each = ", ".join(f"{f1:.1f}" for f1 in rows[:, 0])
        print(f"{name} | F1 {rows[:, 0].mean():.1f} ({each}) | {rows[:, 2].mean():.0f} ms a frame", flush=True)
        print(f"{name} | TUD on its side | F1 {measured(detect, turned(sequence(SEQUENCES[3])))[0]:.1f}", flush=True)
        print(f"{name} | photos | F1 {measured(detect, photos('open-images-test'))[0]:.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
