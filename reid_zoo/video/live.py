"""People in live frames."""

import math
import threading
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from time import monotonic
from typing import NamedTuple, Self

import numpy as np
import torch

from reid_zoo.files import StrPath
from reid_zoo.io.boxes import Boxes, BoxFormat, as_corners
from reid_zoo.io.images import Colour, OneImage
from reid_zoo.networks.base import ZooModel
from reid_zoo.networks.config import identity_of
from reid_zoo.search import gallery_file
from reid_zoo.search.gallery import model_for
from reid_zoo.video.detection import Detections
from reid_zoo.video.following import Follower, Track, cosine_at, embedded
from reid_zoo.video.paths import BRIDGED, strides
from reid_zoo.video.people import CROWD, SOLID
from reid_zoo.zoo.loading import reid_model

UNDECIDED = -1
TO_RECOGNISE = 1.5  # crops in plain view, from which a track may get a known number; a new one takes `SOLID`
KNOWN, SAME = -0.2, 1.2  # cuts in decades from the model's threshold: for somebody known, and for two numbers' means
CARRIES_ON = 0.1  # added to a cosine where that person's last track ended
LONGEST_STEP = 2.0  # seconds between frames, beyond which tracks break, and single crops must decide
MEMORY = 200  # crops, after which a person's oldest looks fade


class Clock(NamedTuple):
    latest: float  # a camera's own time
    ahead: float  # how far the tracker's time is ahead of that
    step: float  # since the frame before


@dataclass(eq=False)
class Person:
    number: int
    mean: np.ndarray
    weight: float
    last_seen: float
    tracks: dict[str, Track] = field(default_factory=dict)  # the latest in each camera
    others: set[int] = field(default_factory=set)  # whom one camera saw at the same time


class Tracker:
    """Numbers people across any number of cameras and threads, from the boxes of your own detector.

    Args:
        model: A model or its name; by default the zoo's default.
        forget_after: Seconds after which somebody who has not been seen is forgotten. Their number is never reused.
    """

    def __init__(self, model: ZooModel | StrPath | None = None, *, forget_after: float = 3600) -> None:
        if not forget_after > 0:
            raise ValueError(f"forget_after must be above 0 seconds, not {forget_after}.")
        self.model, self.forget_after = reid_model(model), forget_after
        Follower(self.model, "")  # which refuses a model that cannot track
        self._followers: dict[str, Follower] = {}
        self._clocks: dict[str, Clock] = {}
        self._people: dict[int, Person] = {}
        self._given: dict[str, dict[Track, int]] = {}  # the numbers of each camera's open tracks
        self._now, self._last_number, self._lock = 0.0, 0, threading.Lock()

    def __len__(self) -> int:
        """How many people it remembers."""
        return len(self._people)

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
        time = monotonic() if time is None else float(time)
        if not math.isfinite(time):
            raise ValueError(f"time must be a number of seconds, not {time}.")
        found = Detections.of(as_corners(xyxy, format))
        embeddings = embedded(self.model, frame, found.boxes, color, camera)
        with self._lock:
            step = self._advance(camera, time)
            if camera not in self._followers:
                self._followers[camera] = Follower(self.model, camera)
            follower = self._followers[camera]
            tracks = follower.update(time, found, embeddings, min(step, LONGEST_STEP))
            shown = {track: row for row, track in enumerate(tracks) if track is not None}
            earlier = self._given.get(camera, {})
            given = {track: earlier[track] for track in follower.open if earlier.get(track) in self._people}
            self._decide(list(shown), given, at_once=step > LONGEST_STEP)
            self._given[camera] = given
            present = {given[track] for track in shown if track in given}
            for track, row in shown.items():
                del track.times[1:-1], track.boxes[1:-1]  # only its ends matter here
                if track in given:
                    self._remember(self._people[given[track]], track, embeddings[row].numpy(), present)
            numbers = [given.get(track, UNDECIDED) if track else UNDECIDED for track in tracks]
            for number in sorted(present):
                self._merge(number)
            return numbers

    def save(self, file: StrPath, *, overwrite: bool = False) -> Path:
        """Write whom it remembers, as a gallery file that holds their embeddings and no picture."""
        with self._lock:
            people, means = list(self._people.values()), torch.from_numpy(self._means())
            histories = [(p.weight, self._now - p.last_seen, sorted(p.others & self._people.keys())) for p in people]
            state = {"last_number": self._last_number, "forget_after": self.forget_after, "people": histories}
        lengths = means.norm(dim=1, keepdim=True)
        entries = [gallery_file.Entry(str(p.number), coherence=float(n)) for p, n in zip(people, lengths, strict=True)]
        saved = gallery_file.Saved(identity_of(self.model), self.model.title, entries, [means / lengths], state)
        return gallery_file.write(saved, file, overwrite)

    @classmethod
    def load(cls, file: StrPath, model: ZooModel | None = None) -> Self:
        """The model is found as for `Gallery.load`. Nobody is forgotten for the time that it lay saved."""
        saved = gallery_file.read(file := Path(file).expanduser())
        if saved.tracker is None:
            raise ValueError(f"{file} is a gallery, not a saved tracker.")
        tracker = cls(model_for(saved, file, model), forget_after=saved.tracker["forget_after"])
        tracker._last_number = saved.tracker["last_number"]
        for entry, row, (weight, idle, others) in zip(
            saved.entries, saved.blocks[0], saved.tracker["people"], strict=True
        ):
            number = int(entry.name)
            tracker._people[number] = Person(number, row.numpy() * entry.coherence, weight, -idle, {}, set(others))
        return tracker

    def _advance(self, camera: str, time: float) -> float:
        """Move the clocks on and forget. Returns the shorter of that camera's last two steps, as one may be a pause."""
        latest, ahead, before = self._clocks.get(camera, Clock(math.inf, 0, 0))
        if time < latest:  # a new camera, or a clock that was set back
            ahead = self._now - time
        self._clocks[camera], self._now = Clock(time, ahead, max(0, time - latest)), max(self._now, time + ahead)
        self._people = {n: p for n, p in self._people.items() if self._now - p.last_seen <= self.forget_after}
        return min(before, self._clocks[camera].step)

    def _decide(self, tracks: list[Track], given: dict[Track, int], at_once: bool) -> None:
        """Give each track the likeliest person who is not in this frame already, or a new one."""
        if not (ready := [track for track in tracks if at_once or track in given or track.weight >= TO_RECOGNISE]):
            return
        people, cut = list(self._people.values()), self._cut(KNOWN)
        scores = np.stack([track.mean for track in ready]) @ self._means().T
        recent = [(column, p) for column, p in enumerate(people) if ready[0].camera in p.tracks]
        for row, track in enumerate(ready):
            number = given.pop(track, None)
            for column, person in recent:
                if person.number == number:
                    scores[row, column] = max(scores[row, column], cut + 1e-6)
                elif _carries_on(person.tracks[track.camera], track):
                    scores[row, column] += CARRIES_ON
        while scores.max(initial=-1) > cut:
            row, column = map(int, np.unravel_index(scores.argmax(), scores.shape))
            for hidden in [track for track, number in given.items() if number == people[column].number]:
                del given[hidden]
            given[ready[row]], scores[row], scores[:, column] = people[column].number, -np.inf, -np.inf
        for track in ready:
            if track not in given and (at_once or track.weight >= SOLID):
                self._last_number += 1
                self._people[self._last_number] = Person(self._last_number, track.mean, track.weight, self._now)
                given[track] = self._last_number

    def _remember(self, person: Person, track: Track, embedding: np.ndarray, present: set[int]) -> None:
        person.weight = min(MEMORY, person.weight + track.clear)
        person.mean = person.mean + (embedding - person.mean) * (track.clear / person.weight)
        person.last_seen, person.tracks[track.camera] = self._now, track
        if track.clear > 0.5:  # a box that is mostly hidden may be a second one of the same person
            person.others |= present

    def _merge(self, number: int) -> None:
        """Somebody who came back looking different may turn out to be known. They go on under the older number."""
        if (person := self._people.get(number)) is None:
            return
        means = self._means()
        cosines = means @ person.mean / (np.linalg.norm(means, axis=1) * np.linalg.norm(person.mean))
        alike = compress(self._people.values(), cosines > self._cut(SAME))
        others = (o for o in alike if o is not person and o.number not in person.others and number not in o.others)
        if (other := next(others, None)) is None:
            return
        kept, gone = sorted((person, other), key=lambda one: one.number)
        kept.mean = np.average([kept.mean, gone.mean], axis=0, weights=[kept.weight, gone.weight]).astype(np.float32)
        kept.weight, kept.last_seen = kept.weight + gone.weight, self._now
        kept.tracks, kept.others = kept.tracks | gone.tracks, kept.others | gone.others
        del self._people[gone.number]
        for given in self._given.values():
            given.update({track: kept.number for track, its in given.items() if its == gone.number})

    def _means(self) -> np.ndarray:
        return np.array([person.mean for person in self._people.values()], np.float32).reshape(
            -1, self.model.dimensions
        )

    def _cut(self, decades: float) -> float:
        return cosine_at(self.model, decades + math.log10(max(1, len(self) / CROWD)))


def _carries_on(earlier: Track, track: Track) -> bool:
    return track.times[0] - earlier.times[-1] <= BRIDGED and strides(earlier, track) < 1
