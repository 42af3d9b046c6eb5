"""Whatever finds the people in a camera's frames: our detector, one of the Hub, or the user's function."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reid_zoo.files import StrPath
from reid_zoo.io.boxes import as_corners, as_floats
from reid_zoo.io.detections import Detections, lengths
from reid_zoo.io.frames import Frame
from reid_zoo.models.detector.network import MIN_SCORE, SURE_SCORE, Detector
from reid_zoo.networks.base import ZooModel
from reid_zoo.storage.layout import CONFIG, HUB_PREFIX
from reid_zoo.tracking.detection_cache import DetectionCache
from reid_zoo.tracking.hub_detector import HubDetector
from reid_zoo.tracking.motion import MotionDetector
from reid_zoo.tracking.scales import ScaledDetector
from reid_zoo.zoo.catalogue import DEFAULT_DETECTOR
from reid_zoo.zoo.loading import load

DetectorLike = StrPath | Detector | Callable[[np.ndarray], Any]
CameraDetector = Callable[[Sequence[Frame]], list[Detections]]  # for one camera's frames, in order

MIN_LENGTH = 32  # pixels; from fewer, nobody can be recognised


class PersonDetector:
    """`whole` finds the people in a lone RGB picture, and `for_camera` gives what finds them in a camera's frames."""

    def __init__(
        self, detector: DetectorLike | None = None, device: torch.device | None = None, min_score: float | None = None
    ) -> None:
        given: Any = DEFAULT_DETECTOR if detector is None else detector
        if isinstance(given, str | os.PathLike):
            on_hub = _is_of_transformers(given)
            given = (
                HubDetector(given, device or torch.device("cpu"), min_score) if on_hub else load(given, device=device)
            )
        if isinstance(given, ZooModel) and not isinstance(given, Detector):
            raise ValueError(f"{given.title} is no detector.")
        if not callable(given):
            raise TypeError(f"A detector is a name, a folder or a function; got {type(given).__name__}.")
        self.detector, self.min_score = given, min_score
        # What another detector's scores mean is not known, and a cut of the user's own stands.
        self.sure_score = SURE_SCORE if isinstance(given, Detector) and min_score is None else -np.inf

    def whole(self, pixels: np.ndarray) -> Detections:
        if isinstance(self.detector, Detector):
            return self.detector.detect(pixels, min_score=MIN_SCORE if self.min_score is None else self.min_score)
        found = _as_detections(self.detector(pixels))
        return found[found.scores >= (-np.inf if self.min_score is None else self.min_score)]

    def for_camera(self, stamp: Any = None) -> CameraDetector:
        """`stamp` is that of a recording."""
        if isinstance(self.detector, Detector):
            return _OnChange(ScaledDetector(self.detector, self.min_score))
        if not isinstance(self.detector, HubDetector):  # a function of the user's may count on getting every frame
            return lambda frames: [self.whole(frame.pixels) for frame in frames]
        cached = None if stamp is None else DetectionCache(self.detector, self.detector.key(), stamp)
        return _OnChange(lambda frames, _: [cached(one) if cached else self.whole(one.pixels) for one in frames])


class _OnChange:
    """A frame in which nothing has changed gets the very `Detections` of the one before."""

    def __init__(self, detect: Callable[[Sequence[Frame], Sequence[np.ndarray]], list[Detections]]) -> None:
        self.detect, self.changes, self.latest = detect, MotionDetector(), Detections.of()

    def __call__(self, frames: Sequence[Frame]) -> list[Detections]:
        changed = {frame: cells for frame in frames if (cells := self.changes(frame)) is not None}
        found = dict(zip(changed, self.detect(list(changed), list(changed.values())) if changed else (), strict=True))
        results = []
        for frame in frames:
            if frame in found:
                self.latest = found[frame][lengths(found[frame].boxes) >= MIN_LENGTH]
            results.append(self.latest)
        return results


def _is_of_transformers(name: StrPath) -> bool:
    if (config := Path(name).expanduser() / CONFIG).is_file():
        return b'"model_type"' in config.read_bytes()
    return isinstance(name, str) and "/" in name and not name.startswith(HUB_PREFIX) and not config.parent.exists()


def _as_detections(found: Any) -> Detections:
    """From ours, supervision's, or rows of left, top, right, bottom and perhaps a score."""
    if isinstance(found, Detections):
        return found
    if hasattr(found, "xyxy"):
        scores = getattr(found, "confidence", None)
        return Detections.of(as_corners(found.xyxy), 1 if scores is None else scores)
    rows = as_floats([] if found is None else found)
    if rows.size and rows.shape[1:] not in ((4,), (5,)):
        raise ValueError(
            f"A detector must give rows of left, top, right, bottom and perhaps a score; got {rows.shape}."
        )
    return (
        Detections.of(as_corners(rows[:, :4]), rows[:, 4] if rows.shape[1] == 5 else 1)
        if rows.size
        else Detections.of()
    )
