"""A cache of the boxes of slow detectors."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from reid_zoo.files import cache_folder
from reid_zoo.io.detections import Detections
from reid_zoo.io.frames import Frame


class DetectionCache:
    """A detector's boxes for one recording. Each frame's go into the cache at once, so no run detects them twice."""

    def __init__(self, detector: Callable[[np.ndarray], Detections], key: Any, stamp: Any) -> None:
        self.detector = detector
        self.known = {}
        self.file = cache_folder() / "detections" / f"{hashed(stamp)}{hashed(key)}.jsonl"
        self.file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        for line in self.file.read_bytes().splitlines() if self.file.exists() else ():
            with suppress(ValueError):  # the line at which a run was killed
                number, boxes, scores = json.loads(line)
                self.known[number] = boxes, scores

    def __call__(self, frame: Frame) -> Detections:
        if (known := self.known.pop(frame.number, None)) is None:
            found = self.detector(frame.pixels)
            known = found.boxes.round(3).tolist(), found.scores.round(4).tolist()
            with self.file.open("a", encoding="utf-8") as output:
                output.write(f"\n{json.dumps([frame.number, *known])}")
        return Detections.of(*known)


def forget_detections(stamp: str) -> None:
    """Delete the cached boxes of the recording with this `hashed` stamp."""
    for file in (cache_folder() / "detections").glob(f"{stamp}*.jsonl"):
        file.unlink(missing_ok=True)


def hashed(key: Any) -> str:
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:8]
