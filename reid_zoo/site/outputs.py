"""The files that are written from a site's store."""

import csv
import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from reid_zoo.files import StrPath
from reid_zoo.files.manifest import recorded_files
from reid_zoo.io.boxes import crops_in
from reid_zoo.io.footage import open_footage
from reid_zoo.io.frames import Footage
from reid_zoo.io.mot import write_rows
from reid_zoo.io.text import as_text
from reid_zoo.matching.tracklet import Tracklet
from reid_zoo.reports.people import Seen, write_people
from reid_zoo.site.folder import (
    PAGE,
    PEOPLE,
    TRACKLETS,
    VISITS,
    crop_folder,
    is_report,
    rows_file,
    stems_of,
    updated,
    video_file,
)
from reid_zoo.site.sources import fingerprint_of
from reid_zoo.site.store import SHOWN, Store, Visit, shown
from reid_zoo.tracking.paths import every_frame

CROPS_A_TRACKLET = 12  # as many as `adapt` takes

log = logging.getLogger(__name__)


def rows_of(store: Store, camera: str) -> np.ndarray:
    """As `every_frame`, with frames that count on through the camera's recordings."""
    parts = [np.empty((0, 7))]
    for number, before in store.rows("SELECT id, frames_before FROM recordings WHERE camera = ? ORDER BY id", camera):
        parts.append(_rows_in(store, number))
        parts[-1][:, 0] += before
    return np.concatenate(parts)


def update(store: Store, folder: Path, *, crops: bool, videos: bool) -> None:
    """Add the crops and videos that are missing, if asked, and then replace the text files and the page."""
    for write in (*[write_crops] * crops, *[write_videos] * videos, write_reports):
        present = {name for name in recorded_files(folder) if (folder / name).exists()}
        with updated(folder, is_report if write is write_reports else lambda _: False) as draft:
            write(store, draft, present)


def write_reports(store: Store, draft: Path, present: Collection[str] = ()) -> None:
    """The text files and the page, which links the annotated videos that are `present`."""
    stems, visits, names, tracklets = stems_of(store.cameras()), store.visits(), store.names(), _tracklets(store)
    for camera, stem in stems.items():
        write_rows(draft / rows_file(stem), rows_of(store, camera))
    named = [[*visit, names.get(visit.person, "")][: 4 + bool(names)] for visit in visits]
    write_table(draft / VISITS, [*Visit._fields, "name"][: 4 + bool(names)], named)
    write_table(
        draft / PEOPLE, ["person", "name", "camera", "first", "last", "seconds", "visits"], _totals(visits, names)
    )
    rows = sorted((one.number, person, *one[1:]) for person, own in tracklets.items() for one in own)
    write_table(draft / TRACKLETS, ["tracklet", "person", "camera", "start", "end"], rows)
    write_site_page(store, draft / PAGE, present)


def write_site_page(store: Store, file: StrPath, present: Collection[str] = (), overwrite: bool = False) -> None:
    query = "SELECT camera, clocked, min(start), max(end) FROM recordings GROUP BY 1, 2 ORDER BY min(id)"
    spans = [
        Seen(0, camera, shown(start, clocked), shown(end, clocked)) for camera, clocked, start, end in store.rows(query)
    ]
    videos = defaultdict[str, list[str]](list)
    for _, camera, name in annotated_names(store):
        videos[camera] += [name] * (name in present)
    visits = [Seen(*visit) for visit in store.visits()]
    write_people(file, spans, visits, _tracklets(store), store.names(), store.portraits, videos, overwrite)


def write_table(file: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with file.open("w", newline="", encoding="utf-8", errors="replace") as opened:
        csv.writer(opened).writerows([header, *(map(_cell, row) for row in rows)])


def annotated_names(store: Store) -> list[tuple[int, str, str]]:
    """Each recording of a file with its camera, and what its annotated video is called."""
    stems = stems_of(store.cameras())
    query = (
        "SELECT id, camera, row_number() OVER (PARTITION BY camera ORDER BY id) FROM recordings WHERE source NOT NULL"
    )
    return [(number, camera, video_file(stems[camera], place)) for number, camera, place in store.rows(query)]


def write_crops(store: Store, draft: Path, present: Collection[str] = ()) -> None:
    """A few frames of each tracklet that has none `present`, as crops/<camera>/<tracklet>/<frame>.jpg."""
    stems, done = stems_of(store.cameras()), {os.path.dirname(name) for name in present}
    for recording, camera, _ in annotated_names(store):
        wanted = defaultdict(list)
        for one in _shown_in(store, recording):
            if (folder := crop_folder(stems[camera], one.id or 0)) not in done:
                for step in np.unique(np.linspace(0, len(one.frames) - 1, CROPS_A_TRACKLET).round().astype(int)):
                    wanted[one.frames[step]].append((draft / folder, one.boxes[step]))
        (before,) = store.column("SELECT frames_before FROM recordings WHERE id = ?", recording)
        for frame in footage.frames(wanted) if wanted and (footage := _footage(store, recording)) else ():
            for path, box in wanted[frame.number]:
                if (crop := crops_in(frame.pixels, box[None], "rgb")[0]).size:
                    path.mkdir(parents=True, exist_ok=True)
                    Image.fromarray(crop).save(path / f"{before + frame.number:06}.jpg", quality=95)


def write_videos(store: Store, draft: Path, present: Collection[str] = ()) -> None:
    """Write the annotated video of each recording that has none `present`."""
    from reid_zoo.reports.annotating import write_annotated  # matplotlib is slow to import

    for recording, _, name in annotated_names(store):
        if name not in present and (footage := _footage(store, recording)):
            write_annotated(draft / name, footage, _rows_in(store, recording), store.names())


def _shown_in(store: Store, recording: int) -> dict[Tracklet, int]:
    return store.tracklets("t.recording = ? AND NOT (SELECT ignored FROM people WHERE number = person)", recording)


def _rows_in(store: Store, recording: int) -> np.ndarray:
    people = _shown_in(store, recording)
    return every_frame(list(people), list(people.values()), *store.timing(recording)) if people else np.empty((0, 7))


def _footage(store: Store, recording: int) -> Footage | None:
    ((source, rate, fingerprint),) = store.rows(
        "SELECT source, frame_rate, fingerprint FROM recordings WHERE id = ?", recording
    )
    if (
        os.path.exists(path := os.fsdecode(source))
        and fingerprint_of(footage := open_footage(path, rate)) == fingerprint
    ):
        return footage
    log.warning("%s has moved or changed, so no pictures are taken from it.", path)
    return None


def _tracklets(store: Store) -> dict[int, list[Seen]]:
    found = defaultdict(list)
    query = f"SELECT person, t.id, camera, clocked, t.start, t.end FROM {SHOWN} ORDER BY t.id"
    for person, number, camera, clocked, start, end in store.connection.execute(query):
        found[person].append(Seen(number, camera, shown(start, clocked), shown(end, clocked)))
    return found


def _totals(visits: Sequence[Any], names: dict[int, str]) -> Iterator[list[Any]]:
    grouped = defaultdict(list)
    for visit in visits:
        grouped[visit.person, visit.camera].append(visit)
    for (person, camera), own in grouped.items():
        lengths = (visit.end - visit.start for visit in own)
        seconds = sum(length if isinstance(length, float) else length.total_seconds() for length in lengths)
        yield [person, names.get(person, ""), camera, own[0].start, own[-1].end, seconds, len(own)]


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    return as_text(value) if isinstance(value, str) else f"{value:.3f}" if isinstance(value, float) else value
