"""People in live frames."""

import math
import threading
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Self

import numpy as np
import torch

from reid_zoo.files import StrPath
from reid_zoo.io.boxes import Boxes, BoxFormat, as_corners
from reid_zoo.io.detections import Detections
from reid_zoo.io.frames import Frame
from reid_zoo.io.images import Colour, OneImage, as_array
from reid_zoo.networks.base import ZooModel
from reid_zoo.networks.config import identity_of
from reid_zoo.search import gallery_file
from reid_zoo.search.gallery import model_for
from reid_zoo.tracking.clocks import Clocks
from reid_zoo.tracking.coasting import Coasting
from reid_zoo.tracking.detectors import CameraDetector, DetectorLike, PersonDetector
from reid_zoo.tracking.loop import TrackingLoop, rule_for
from reid_zoo.tracking.memory import Memory, Person
from reid_zoo.zoo.loading import reid_model


@dataclass(eq=False)
class Camera:
    loop: TrackingLoop
    detect: CameraDetector | None = None
    coasting: Coasting = field(default_factory=Coasting)
    frames: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class Tracker:
    """Numbers people as their frames come, across any number of cameras and threads.

    Args:
        model: A model or its name; by default the zoo's default.
        forget_after: Seconds after which somebody who has not been seen is forgotten. Their number is never reused.
        detector: For `track`, as `reid_zoo.track` takes it; by default the zoo's.
    """

    def __init__(
        self,
        model: ZooModel | StrPath | None = None,
        *,
        forget_after: float = 3600,
        detector: DetectorLike | None = None,
    ) -> None:
        if not forget_after > 0:
            raise ValueError(f"forget_after must be above 0 seconds, not {forget_after}.")
        self.model, self.forget_after, self.detector = reid_model(model), forget_after, detector
        self._memory, self._clocks = Memory(rule_for(self.model)), Clocks()
        self._cameras: dict[str, Camera] = {}
        self._lock = threading.Lock()  # over the three above; detecting and embedding need only their camera's

    def __len__(self) -> int:
        """How many people it remembers."""
        return len(self._memory.people)

    def track(
        self, frame: OneImage, camera: str = "camera", time: float | None = None, *, color: Colour = "bgr"
    ) -> Detections:
        """Detect the people in a frame. Their `people` are the numbers that `update` would give.

        Somebody who has just gone behind another is kept for about a second, with a predicted box and a score of 0.
        """
        return self._follow(frame, None, camera, time, color)

    def update(
        self,
        frame: OneImage,
        xyxy: Boxes,
        camera: str = "camera",
        time: float | None = None,
        *,
        color: Colour = "bgr",
        format: BoxFormat = "xyxy",
    ) -> list[int]:
        """A person's number for each box; -1 while it is undecided, or if the box shows nobody.

        `time` is in seconds on that camera's own clock, by default now. The other arguments are those of `embed_boxes`.
        """
        return list(self._follow(frame, Detections.of(as_corners(xyxy, format)), camera, time, color).people.tolist())

    def save(self, file: StrPath, *, overwrite: bool = False) -> Path:
        """Write whom it remembers, as a gallery file that holds their embeddings and no picture."""
        with self._lock:
            people = self._memory.people
            looks = [person.look() for person in people.values()]
            histories = [
                (weight, self._clocks.now - max(person.seen.values()), sorted(person.others & people.keys()))
                for person, (_, weight) in zip(people.values(), looks, strict=True)
            ]
            state = {"last_number": self._memory.last_number, "forget_after": self.forget_after, "people": histories}
            numbers = list(people)
        means = torch.tensor(np.array([total / weight for total, weight in looks], np.float32)).view(
            -1, self.model.dimensions
        )
        lengths = means.norm(dim=1, keepdim=True)
        entries = [
            gallery_file.Entry(str(n), coherence=float(length)) for n, length in zip(numbers, lengths, strict=True)
        ]
        saved = gallery_file.Saved(identity_of(self.model), self.model.title, entries, [means / lengths], state)
        return gallery_file.write(saved, file, overwrite)

    @classmethod
    def load(cls, file: StrPath, model: ZooModel | None = None, *, detector: DetectorLike | None = None) -> Self:
        """The model is found as for `Gallery.load`. Nobody is forgotten for the time that it lay saved."""
        saved = gallery_file.read(file := Path(file).expanduser())
        if saved.tracker is None:
            raise ValueError(f"{file} is a gallery, not a saved tracker.")
        tracker = cls(model_for(saved, file, model), forget_after=saved.tracker["forget_after"], detector=detector)
        tracker._memory.last_number = saved.tracker["last_number"]
        rows = zip(saved.entries, saved.blocks[0], saved.tracker["people"], strict=True)
        for entry, row, (weight, idle, others) in rows:
            total = row.numpy() * entry.coherence * weight
            tracker._memory.add(Person(int(entry.name), total, weight, {None: -idle}, set(others)))
        return tracker

    @cached_property
    def _detecting(self) -> PersonDetector:
        return PersonDetector(self.detector, self.model.pixel_mean.device)

    def _follow(
        self, image: OneImage, given: Detections | None, name: str, time: float | None, colour: Colour
    ) -> Detections:
        time, pixels = monotonic() if time is None else float(time), as_array(image, colour)
        if not math.isfinite(time):
            raise ValueError(f"time must be a number of seconds, not {time}.")
        with self._lock:
            camera = self._cameras.get(name) or self._cameras.setdefault(
                name, Camera(TrackingLoop(self.model, name, False))
            )
        with camera.lock:
            with self._lock:
                tick = self._clocks.advance(name, time)
            camera.frames += 1
            frame = Frame(camera.frames, tick.time, pixels)
            sure_score = self._detecting.sure_score if given is None else -np.inf
            if (found := given) is None:
                camera.detect = camera.detect or self._detecting.for_camera()
                (found,) = camera.detect([frame])
            (step,) = camera.loop.update([frame], [found], tick.step, sure_score)
            with self._lock:
                self._memory.age(name, tick.jump, self._clocks.now - self.forget_after)
                numbers = self._memory.update(name, step, camera.loop.open, self._clocks.now)
            for tracklet in camera.loop.open:  # only their ends matter here
                del tracklet.frames[1:-1], tracklet.times[1:-1], tracklet.boxes[1:-1], tracklet.scores[1:-1]
            found = replace(found, people=np.array(numbers, np.int64))
            return camera.coasting(found, tick.time, pixels.shape, self._memory.people) if given is None else found
