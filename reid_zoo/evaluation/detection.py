"""How well a detector's boxes agree with labels."""

from collections.abc import Iterable

import numpy as np

from reid_zoo.io.detections import Detections, areas, box_iou, intersections

SURE = 0.5  # a label with a lower score marks a place where a box is neither right nor wrong
MATCH = 0.5  # overlap


def detection_scores(pictures: Iterable[tuple[Detections, Detections]]) -> dict[str, float]:
    """From each picture's found boxes and labels: the best F1, the score from which it is reached, and step AP."""
    marks, people = [], 0
    for found, labels in pictures:
        sure, unsure = labels.boxes[labels.scores >= SURE], labels.boxes[labels.scores < SURE]
        found, people = found[np.argsort(-found.scores, kind="stable")], people + len(sure)
        covered = (intersections(found.boxes, unsure) > MATCH * areas(found.boxes)[:, None]).any(axis=1)
        shares = box_iou(found.boxes, sure)
        for score, row, excused in zip(found.scores, shares, covered, strict=True):
            if right := row.max(initial=0) >= MATCH:
                shares[:, row.argmax()] = 0
            if right or not excused:
                marks.append((score, right))
    scores, right = np.array(sorted(marks, key=lambda mark: -mark[0]) or [(1, 0)], np.float64).T
    hits, boxes = right.cumsum(), np.arange(1, len(right) + 1)
    f1 = np.where(np.diff(scores, append=-np.inf) < 0, 2 * hits / (boxes + people), 0)  # no cut parts equal scores
    return {"F1": f1.max(), "best_score": scores[f1.argmax()], "AP": right @ (hits / boxes) / max(1, people)}
