"""BoT-SORT of boxmot and of ultralytics on MOT16-09: without appearance, with an exported file and with `Encoder`.

python -m benchmarks.accuracy.other_trackers [MODEL]

Run it in an environment of its own that has those two and `trackers`. All get DETR's boxes at 5 frames
a second. The appearance threshold follows from the model's own, and nothing was tuned on this sequence.
"""

import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

# Otherwise ultralytics sends usage statistics, and both install what they miss.
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", PIP_NO_INDEX="1", UV_OFFLINE="1")

import numpy as np
from boxmot import BotSort
from ultralytics.engine.results import Boxes
from ultralytics.trackers import BOTSORT
from ultralytics.utils import ROOT, YAML

import reid_zoo
from benchmarks.accuracy.tracking import FPS, rows_of
from benchmarks.accuracy.tracking_scores import DATA, mot_labels, scores
from reid_zoo.io.footage import open_footage
from reid_zoo.tracking.detectors import PersonDetector
from reid_zoo.zoo.catalogue import DEFAULT_MODEL

SEQUENCE, LEAST_OVERLAP = "MOT16-09", 0.1


def boxmot(source, distance):
    given = {"reid_weights": source} if isinstance(source, Path) else {"reid_model": source}
    gates = {"appearance_thresh": distance, "proximity_thresh": 1 - LEAST_OVERLAP} if distance else {}
    return BotSort(use_embeddings=source is not None, use_cmc=False, **given, **gates).update


def ultralytics(source, distance):
    options = YAML.load(ROOT / "cfg/trackers/botsort.yaml") | {"gmc_method": None, "with_reid": source is not None}
    if distance:  # it halves the cosine distance, and takes 1 less the limit
        options |= {"appearance_thresh": 1 - distance / 2, "proximity_thresh": LEAST_OVERLAP}
    tracker = BOTSORT(SimpleNamespace(**options | ({"model": str(source)} if isinstance(source, Path) else {})))
    if isinstance(source, reid_zoo.Encoder):
        tracker.encoder, tracker.args.model = source, "reid_zoo"
    return lambda boxes, frame: tracker.update(Boxes(boxes, frame.shape[:2]), frame)


def idf1(update, frames):
    rows = []
    for number, frame, boxes in frames:
        found = np.asarray(update(np.hstack([boxes, np.tile([0.95, 0], (len(boxes), 1))]).astype("f"), frame))
        rows += rows_of(number, found[:, 4], found[:, :4]) if len(found) else []
    return scores([(mot_labels(SEQUENCE), np.array(rows))], frames=[number for number, _, _ in frames])


def main(name=DEFAULT_MODEL):
    model = reid_zoo.load(name, device="cpu")
    footage = open_footage(DATA / "mot" / SEQUENCE)
    detect = PersonDetector("facebook/detr-resnet-50").for_camera(footage.stamp())
    frames = [
        (f.number, f.pixels[..., ::-1].copy(), detect([f])[0].boxes) for f in footage.frames(footage.sampled(FPS))
    ]
    distance = round(model.threshold**2 / 2, 2)
    print(f"{name} at {FPS} frames a second; its threshold is a cosine distance of {distance}")
    with tempfile.TemporaryDirectory() as folder:
        for tracker in (boxmot, ultralytics):
            reid_zoo.export(model, file := Path(folder, f"{tracker.__name__}.onnx"), target=tracker.__name__)
            for label, source, gate in (
                ("no appearance", None, None),
                ("Encoder, its own thresholds", reid_zoo.Encoder(model), None),
                ("Encoder", reid_zoo.Encoder(model), distance),
                ("file", file, distance),
            ):
                print(f"{tracker.__name__} | {label} | IDF1 {idf1(tracker(source, gate), frames):.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
