"""Our detector on one camera, at the scale that suits the people whom that camera sees."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np
import torch

from reid_zoo.io.detections import Detections, lengths
from reid_zoo.io.frames import Frame
from reid_zoo.models.detector.network import LARGE, MIN_SCORE, SMALL, SURE_SCORE, Detector, merged, pyramid
from reid_zoo.runtime.batching import on_each_core
from reid_zoo.runtime.routes import routed

RECENT_HEIGHTS, SMALLEST_SHARE = 300, 0.25  # heights, of which this share may stay under `SMALL`
STEP = 2**0.5  # between scales, which are few because each size of input must be prepared
PROBE = (256, 320)  # pixels of the network's scale, before it squeezes the width
PROBE_WEIGHT = 5
PAUSE, LONG_PAUSE = 1.0, 4.0  # seconds between probes; the second for places that were probed before, as a clock is


class ScaledDetector:
    """It looks at the whole of a camera's first frame at every scale, and from then on at one that fits most people.

    People who are too small or too large for it would never come to be known. So about once a second, it probes one
    place that has changed without a box to explain it, at other scales.
    """

    def __init__(self, model: Detector, min_score: float | None = None) -> None:
        self.model, self.min_score = model.eval(), MIN_SCORE if min_score is None else min_score
        with torch.no_grad():
            self.routes = model.routes()
        self.size: tuple[int, ...] = ()
        self.heights: deque[float] = deque(maxlen=RECENT_HEIGHTS)
        self.probed, self.searched, self.rng = -math.inf, np.empty((0, 0), bool), np.random.default_rng(0)

    def __call__(self, frames: Sequence[Frame], changes: Sequence[np.ndarray]) -> list[Detections]:
        """For frames, and the cells in which each has changed."""
        if frames and frames[0].pixels.shape[:2] != self.size:
            self.size, self.heights = frames[0].pixels.shape[:2], deque(maxlen=RECENT_HEIGHTS)
            self._note(self._detect(frames[:1], pyramid(self.size))[0], PROBE_WEIGHT)
            self.searched = np.zeros_like(changes[0])
            changes = [self.searched, *changes[1:]]
        found = self._detect(frames, scales := self._scales())
        for frame, changed, own in zip(frames, changes, found, strict=True):
            self._note(own)
            if (waited := abs(frame.time - self.probed)) >= PAUSE and changed.shape == self.searched.shape:
                self._probe(frame, changed if waited >= LONG_PAUSE else changed & ~self.searched, own, scales[-1])
        return self._detect(frames, finer) if (finer := self._scales())[-1] > scales[-1] else found

    def _scales(self) -> list[float]:
        """The one for most people; and before it, if some are too large for that, the coarsest."""
        coarsest, *_, finest = pyramid(self.size) * 2
        wanted = SMALL / np.quantile(self.heights, SMALLEST_SHARE) if self.heights else coarsest
        scale = min(finest, coarsest * STEP ** max(0, math.ceil(math.log(wanted / coarsest, STEP))))
        return [coarsest, scale] if scale > coarsest and scale * max(self.heights) > LARGE else [scale]

    def _detect(self, frames: Sequence[Frame], scales: Sequence[float]) -> list[Detections]:
        def detect(frame: Frame) -> Detections:
            return merged([self._at(frame.pixels, scale, self.min_score) for scale in scales], scales)

        return list(on_each_core(detect, frames) if self.routes else map(detect, frames))

    def _at(self, pixels: np.ndarray, scale: float, min_score: float) -> Detections:
        with torch.no_grad() if self.routes else self.model.inference(), routed(self.routes):  # which is quicker
            return self.model.at_scale(pixels, scale, min_score)

    def _probe(self, frame: Frame, changed: np.ndarray, found: Detections, current: float) -> None:
        cell = np.array(self.size) / changed.shape
        places = (np.argwhere(changed)[:, ::-1] + 0.5) * cell[::-1]
        for box in found.boxes:
            margin = 0.5 * lengths(box)  # for where they were before, and their shadow
            places = places[((places < box[:2] - margin) | (places > box[2:] + margin)).any(axis=1)]
        scales = [one for one in pyramid(self.size) if STEP * current < one <= 1]
        scales += pyramid(self.size)[:1] * (current * max(self.size) > 2 * LARGE)
        if not len(places) or not scales:
            return
        centre, self.probed, self.searched = self.rng.choice(places)[::-1], frame.time, self.searched | changed
        for scale in scales:
            sides = np.minimum(np.array(PROBE) / scale, self.size).astype(int)
            top, left = (centre - sides / 2).clip(0, self.size - sides).astype(int)
            seen = self._at(frame.pixels[top : top + sides[0], left : left + sides[1]], scale, SURE_SCORE)
            heights = current * lengths(seen.boxes)
            self._note(seen[(heights < SMALL) | (heights > LARGE)], PROBE_WEIGHT)

    def _note(self, found: Detections, times: int = 1) -> None:
        self.heights.extend(lengths(found.boxes[found.scores >= SURE_SCORE]).tolist() * times)
