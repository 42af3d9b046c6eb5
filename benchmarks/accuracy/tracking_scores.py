"""Labels of Terrace and MOTChallenge sequences, and scores from the `trackers` package."""

import os
from pathlib import Path

import numpy as np
from trackers.eval.box import box_iou
from trackers.eval.hota import compute_hota_metrics
from trackers.eval.identity import compute_identity_metrics

DATA = Path(os.environ["REID_ZOO_DATA"])
TERRACE_FRAMES = 3000


def terrace_labels(camera):
    """Rows of frame (from 1), person, left, top, width and height."""
    rows = np.loadtxt(DATA / f"terrace/terrace1-c{camera}/gt/gt.txt", usecols=range(7))
    rows = rows[(rows[:, 6] == 0) & (rows[:, 5] < TERRACE_FRAMES)]
    return np.column_stack([rows[:, 5] + 1, rows[:, 0], rows[:, 1:3], rows[:, 3:5] - rows[:, 1:3]])


def mot_labels(sequence):
    rows = np.loadtxt(DATA / "mot" / sequence / "gt/gt.txt", delimiter=",")
    return rows[(rows[:, 6] == 1) & ((rows[:, 7] == 1) | (not sequence.startswith("MOT16")))][:, :6]


def scores(pairs, overlap=0.5, frames=None, hota=False):
    """IDF1, or HOTA, over (labels, found) of several cameras, in which a person's number must be the same."""
    labelled, found, overlaps = [], [], []
    for truth, rows in pairs:
        for frame in frames or range(1, int(truth[:, 0].max()) + 1):
            a, b = truth[truth[:, 0] == frame], rows[rows[:, 0] == frame]
            labelled.append(a[:, 1].astype(int))
            found.append(b[:, 1].astype(int))
            overlaps.append(box_iou(a[:, 2:6], b[:, 2:6], "xywh"))
    if hota:
        return 100 * compute_hota_metrics(labelled, found, overlaps)["HOTA"]
    return 100 * compute_identity_metrics(labelled, found, overlaps, overlap)["IDF1"]
