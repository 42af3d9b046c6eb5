"""Following live streams into a site."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime
from typing import NamedTuple

import numpy as np

from reid_zoo.io.frames import Frame
from reid_zoo.io.streams import Stream
from reid_zoo.matching.tracklet import Tracklet
from reid_zoo.site.adding import add_tracklets
from reid_zoo.site.folder import stems_of
from reid_zoo.site.site import Site
from reid_zoo.site.store import ONE_VISIT, SHOWN, Store
from reid_zoo.tracking.detectors import PersonDetector
from reid_zoo.tracking.loop import TrackingLoop, rule_for
from reid_zoo.tracking.recording import Recording

STRETCH = 600  # seconds of a stream that make one recording
SURE = 7  # the presence from which an open tracklet is linked; to wait a moment spares most second numbers
RETRY, STORED_EVERY, PENDING = 1.0, 20.0, 5.0  # seconds: between links, between updates, and for which a fragment waits
WRITTEN_EVERY, EXPIRED_EVERY, DAY = 60, 3600, 86400


class Arrival(NamedTuple):
    person: int
    name: str | None
    camera: str
    time: datetime
    new: bool  # whether the site has never seen them before


class Watcher:
    """Takes one camera's frames, timed in seconds since 1970, into a site. Its memory does not grow with time."""

    def __init__(self, site: Site, camera: str, detecting: PersonDetector, fps: float) -> None:
        self.site, self.camera, self.detect, self.step = site, camera, detecting.for_camera(), 1 / fps
        self.sure_score = detecting.sure_score
        self._begin(None)

    def _begin(self, start: float | None) -> None:
        self.start, self.loop, self.id = start, TrackingLoop(self.site.model, self.camera), 0
        self.times: list[float] = []
        self.unsaved: dict[Tracklet, None] = {}  # which have grown since they were stored, or never were
        self.linked = self.stored = 0.0

    def update(self, frames: Sequence[Frame]) -> list[Arrival]:
        arrivals = []
        if self.start is None or not self.start + self.times[-1] <= frames[0].time <= self.start + STRETCH:
            arrivals = self.finish()
            self._begin(frames[0].time)
        for frame in frames:
            frame.number, frame.time = len(self.times) + 1, frame.time - (self.start or 0)
            self.times.append(frame.time)
        for step in self.loop.update(frames, self.detect(frames), self.step, self.sure_score):
            self.unsaved |= dict.fromkeys(one for one in step.tracklets if one is not None)
        now, still_open = self.times[-1], set(self.loop.open)
        ready = [one for one in self.unsaved if one.id or one.presence >= SURE or one not in still_open]
        news = any(not one.id and one.is_confirmed and not one.is_background for one in ready)
        if ready and now - self.linked >= RETRY and (news or now - self.stored >= STORED_EVERY):
            arrivals += self._store(ready)
            self.linked = self.stored = now
            for one in ready:
                if one.id or (one not in still_open and now - one.times[-1] > PENDING):
                    del self.unsaved[one]
        return arrivals

    def finish(self) -> list[Arrival]:
        unsaved, self.unsaved = list(self.unsaved), {}
        return self._store(unsaved) if unsaved else []

    def _store(self, tracklets: list[Tracklet]) -> list[Arrival]:
        people = [one for one in tracklets if not one.is_background]
        recording = Recording(self.camera, np.array(self.times), range(1, len(self.times) + 1), people)
        fresh = [one for one in people if not one.id]
        with self.site.changing(write=False) as store:
            self.id = self.id or store.add_recording(recording, self.start)
            store.time_recording(self.id, recording)
            (last,) = store.column("SELECT coalesce(max(number), 0) FROM people")
            owners = add_tracklets(store, self.site.index, rule_for(self.site.model), {self.id: recording})
            return [
                arrival for one in fresh if one in owners for arrival in self._arrival(store, one, owners[one] > last)
            ]

    def _arrival(self, store: Store, one: Tracklet, new: bool) -> Iterator[Arrival]:
        """Unless it goes on with a visit."""
        ((person, name, start),) = store.rows(f"SELECT person, name, t.start FROM {SHOWN} WHERE t.id = ?", one.id)
        query = f"SELECT 1 FROM {SHOWN} WHERE person = ? AND camera = ? AND t.id < ? AND t.end >= ? LIMIT 1"
        if not store.rows(query, person, self.camera, one.id, start - ONE_VISIT):
            yield Arrival(person, name, self.camera, datetime.fromtimestamp(start), new)


def watch(
    site: Site,
    sources: Mapping[str, str],
    announce: Callable[[Arrival], None],
    stop: threading.Event,
    detecting: PersonDetector,
    fps: float = 5,
    keep_days: float | None = None,
) -> None:
    """Follow each camera's source until `stop` is set."""
    if not (0 < fps < np.inf and (keep_days is None or 0 < keep_days < 100_000)):
        raise ValueError("fps and keep_days must be above 0.")
    with site.database.transaction() as store:
        stems_of({*store.cameras(), *sources})
    arrived = threading.Event()
    streams = {
        Stream(source, camera, fps, arrived): Watcher(site, camera, detecting, fps)
        for camera, source in sources.items()
    }
    expired, due, pause = -np.inf, np.inf, float(WRITTEN_EVERY)
    with ExitStack() as stack:
        for stream in streams:
            stack.enter_context(stream)
        try:
            while not stop.is_set():
                arrived.wait(0.25)
                arrived.clear()
                for stream, watcher in streams.items():
                    silent = watcher.start is not None and time.time() - watcher.start - watcher.times[-1] > PENDING
                    busy = bool(watcher.unsaved)
                    for arrival in (
                        watcher.update(frames) if (frames := stream.take()) else watcher.finish() if silent else ()
                    ):
                        announce(arrival)
                    due = min(due, time.monotonic() + pause) if busy else due
                if keep_days is not None and time.monotonic() - expired > EXPIRED_EVERY:
                    site.forget(before=datetime.fromtimestamp(max(DAY, time.time() - keep_days * DAY)))
                    expired = time.monotonic()
                if (began := time.monotonic()) > due:
                    site.refresh()
                    due, pause = np.inf, max(WRITTEN_EVERY, 50 * (time.monotonic() - began))  # a large site takes long
        finally:
            for watcher in streams.values():
                for arrival in watcher.finish():
                    announce(arrival)
            site.refresh()
