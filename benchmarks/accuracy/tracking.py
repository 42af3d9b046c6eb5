"""`track`, `Tracker` and a site on Terrace's two cameras, and `track` beside other trackers on two MOT16 sequences.

python -m benchmarks.accuracy.tracking [MODEL...]

On Terrace everything runs from the videos alone, with default settings. `Tracker` gives no boxes between its frames, so
it is scored on the five a second that it gets. The site is given each camera in four pieces, in four runs.

On MOT16 all trackers are given the same boxes, which our detector finds in every frame, and all are scored on every
frame. ByteTrack and BoT-SORT are those of the `trackers` package with their defaults, and look at every frame.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import supervision
from PIL import Image
from trackers import BoTSORTTracker, ByteTrackTracker

import reid_zoo
from benchmarks.accuracy.tracking_scores import DATA, TERRACE_FRAMES, mot_labels, scores, terrace_labels
from reid_zoo.io.detections import box_iou
from reid_zoo.io.footage import open_footage
from reid_zoo.io.mot import write_rows
from reid_zoo.models.detector.network import MIN_SCORE
from reid_zoo.tracking.detectors import PersonDetector
from reid_zoo.tracking.photos import people_in_pictures
from reid_zoo.zoo.catalogue import DEFAULT_MODEL

FPS, TERRACE_OVERLAP, PIECES = 5, 0.4, 4
VIDEOS = {str(n): DATA / f"terrace/terrace1-c{n}.mp4" for n in range(2)}


def rows_of(number, people, boxes):
    return [[number, p, *box[:2], *(box[2:] - box[:2])] for p, box in zip(people, boxes, strict=True) if p >= 0]


def report(title, rows, step, people):
    pairs, middle = list(zip(map(terrace_labels, range(2)), rows, strict=True)), TERRACE_FRAMES // 2 + 1
    whole, half = (scores(pairs, TERRACE_OVERLAP, range(start, TERRACE_FRAMES + 1, step)) for start in (1, middle))
    print(f"{title} | IDF1 {whole:.1f}, second half {half:.1f} | {people} people", flush=True)


def live(model):
    tracker, rows = reid_zoo.Tracker(model), ([], [])
    for both in zip(*(own.frames(own.sampled(FPS)) for own in map(open_footage, VIDEOS.values())), strict=True):
        for camera, frame in enumerate(both):
            found = tracker.track(frame.pixels, str(camera), frame.time, color="rgb")
            rows[camera].extend(rows_of(frame.number, found.people, found.boxes))
    report(f"{model.title} | Tracker", map(np.array, rows), 5, len(tracker))


def in_pieces(model, folder):
    """As folders of the frames that are looked at, so that no second encoding changes them."""
    for camera, footage in zip(VIDEOS, map(open_footage, VIDEOS.values()), strict=True):
        for frame in footage.frames(range(1, TERRACE_FRAMES + 1, 5)):
            (piece := folder / f"{camera}-{PIECES * (frame.number - 1) // TERRACE_FRAMES}").mkdir(exist_ok=True)
            Image.fromarray(frame.pixels).save(piece / f"{frame.number // 5}.bmp")
    site = reid_zoo.Site(model=model)
    for number in range(PIECES):
        site.add({camera: folder / f"{camera}-{number}" for camera in VIDEOS}, frame_rate=FPS)
    rows = [np.c_[5 * own[:, 0] - 4, own[:, 1:]] for own in site.boxes.values()]
    report(f"{model.title} | in four runs", rows, 5, len(site.people))


def by_photo(model):
    """For each person, a frame of the first camera in which their box is of middling size and touches no other."""
    site, found = reid_zoo.track(VIDEOS["1"], model=model), 0
    labels, (other, rows) = terrace_labels(0), (terrace_labels(1), *site.boxes.values())
    for person in np.unique(labels[:, 1]):
        own = labels[(labels[:, 1] == person) & (labels[:, 2] > 0) & (labels[:, 2] + labels[:, 4] < 360)]
        alone = [row for row in own if (_overlaps([row], labels[labels[:, 0] == row[0]]) > 0).sum() == 1]
        row = sorted(alone, key=lambda row: row[5])[len(alone) // 2]
        (frame,) = open_footage(VIDEOS["0"]).frames([int(row[0])])
        sought = people_in_pictures([frame.pixels])
        place = box_iou(np.array([one.box for one in sought]), np.array([[*row[2:4], *(row[2:4] + row[4:6])]])).argmax()
        first = rows[rows[:, 1] == site.search(frame.pixels)[place][0].person][::10]
        shown = [
            there[_overlaps([box], there).argmax(), 1] for box in first if len(there := other[other[:, 0] == box[0]])
        ]
        found += np.bincount(np.array(shown, int)).argmax() == person
    print(f"{model.title} | a whole frame finds {found} of {len(np.unique(labels[:, 1]))} people first", flush=True)


def _overlaps(first, second):
    return box_iou(*(np.c_[rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]] for rows in map(np.array, (first, second))))


def peers(rate):
    for kind in (ByteTrackTracker, BoTSORTTracker):
        yield kind.__name__, kind(frame_rate=rate)
        yield (
            f"{kind.__name__} from {MIN_SCORE}",
            kind(frame_rate=rate, track_activation_threshold=MIN_SCORE, high_conf_det_threshold=MIN_SCORE),
        )


def mot(models, sequence, file):
    footage, detect, given = open_footage(DATA / "mot" / sequence), PersonDetector(min_score=0.1).for_camera(), []
    trackers = dict(peers(1 / footage.times[1]))
    results = {name: [] for name in trackers}
    for frame in footage.frames():
        (found,) = detect([frame])
        given += [
            [frame.number, -1, *b[:2], *(b[2:] - b[:2]), s] for b, s in zip(found.boxes, found.scores, strict=True)
        ]
        for name, tracker in trackers.items():
            picture = {"frame": frame.pixels[..., ::-1].copy()} if "BoT" in name else {}
            tracked = tracker.update(supervision.Detections(found.boxes.copy(), confidence=found.scores), **picture)
            results[name] += rows_of(frame.number, tracked.tracker_id, tracked.xyxy)
    write_rows(file, np.array(given))
    results |= {
        m.title: reid_zoo.track(DATA / "mot" / sequence, file, m, min_score=MIN_SCORE).boxes[sequence] for m in models
    }
    for name, rows in results.items():
        idf1, hota = (scores([(mot_labels(sequence), np.array(rows))], hota=hota) for hota in (False, True))
        print(f"{name} | {sequence} | IDF1 {idf1:.1f} | HOTA {hota:.1f}", flush=True)


def main(*names):
    models = list(map(reid_zoo.load, names or [DEFAULT_MODEL]))
    with tempfile.TemporaryDirectory() as folder:
        for model in models:
            found = reid_zoo.track(VIDEOS, model=model, progress=True)
            report(f"{model.title} | track", found.boxes.values(), 1, len(found.people))
            live(model)
            in_pieces(model, Path(folder))
            by_photo(model)
        for sequence in ("MOT16-09", "MOT16-11"):
            mot(models, sequence, Path(folder, "boxes.txt"))


if __name__ == "__main__":
    main(*sys.argv[1:])
