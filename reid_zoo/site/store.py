"""A site's rows. Every method of `Store` runs within one transaction."""

import json
import sqlite3
import threading
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from reid_zoo.matching.tracklet import CONFIRMED, Thumbnail, Tracklet
from reid_zoo.storage import site_file
from reid_zoo.tracking.paths import spans

if TYPE_CHECKING:
    from reid_zoo.tracking.recording import Recording

ONE_VISIT = 5.0  # seconds for which somebody may be out of sight within a visit
AMONG = "(SELECT value FROM json_each(?))"  # with `listed`, as SQLite limits the number of parameters
SHOWN = "tracklets t JOIN recordings r ON r.id = t.recording JOIN people p ON p.number = t.person AND NOT p.ignored"

Time = float | datetime


class Visit(NamedTuple):
    """Times are local clock times if the footage has them, and otherwise seconds from that camera's first frame."""

    person: int
    camera: str
    start: Time
    end: Time


class Database:
    """A site's file, or without one its memory."""

    def __init__(self, file: Path | None) -> None:
        self.file, self._memory, self._lock = file, None if file else site_file.in_memory(), threading.RLock()

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        if self._memory is not None:
            with self._lock:
                yield self._memory
        elif self.file is not None:
            with site_file.opened(self.file) as connection:
                yield connection

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Store]:
        """A reader sees one state throughout. Writers take turns, and leave all of their changes or none."""
        with self.connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield Store(connection)


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def rows(self, query: str, *values: Any) -> list[sqlite3.Row]:
        return self.connection.execute(query, values).fetchall()

    def column(self, query: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.connection.execute(query, values)]

    def run(self, statement: str, *values: Any) -> int:
        """Returns the id of the row that it has inserted."""
        return self.connection.execute(statement, values).lastrowid or 0

    def about(self, key: str, default: Any = None) -> Any:
        return next(iter(self.column("SELECT value FROM about WHERE key = ?", key)), default)

    def note(self, key: str, value: Any) -> None:
        self.run("REPLACE INTO about VALUES (?, ?)", key, value)

    def cameras(self) -> list[str]:
        return self.column("SELECT camera FROM recordings GROUP BY camera ORDER BY min(id)")

    def people(self) -> list[int]:
        return self.column("SELECT number FROM people WHERE merged_into IS NULL AND NOT ignored ORDER BY number")

    def names(self) -> dict[int, str]:
        return dict(map(tuple, self.rows("SELECT number, name FROM people WHERE name IS NOT NULL AND NOT ignored")))

    def resolved(self, person: int) -> int:
        """The number under which somebody goes on after any merges."""
        if not (found := self.column("SELECT coalesce(merged_into, number) FROM people WHERE number = ?", int(person))):
            raise ValueError(f"The site has no person {person}.")
        return int(found[0])

    def visits(self, people: Collection[int] | None = None) -> list[Visit]:
        chosen, values = ("", ()) if people is None else (f"WHERE person IN {AMONG}", (listed(people),))
        query = f"SELECT person, camera, clocked, t.start, t.end FROM {SHOWN} {chosen} ORDER BY 1, 2, 4"
        joined: list[list[Any]] = []
        for *whose, start, end in self.connection.execute(query, values):
            if joined and joined[-1][:3] == whose and start - joined[-1][4] <= ONE_VISIT:
                joined[-1][4] = max(end, joined[-1][4])
            else:
                joined.append([*whose, start, end])
        return [
            Visit(n, camera, shown(start, clocked), shown(end, clocked)) for n, camera, clocked, start, end in joined
        ]

    def add_recording(self, recording: Recording, start: float | None, **origin: Any) -> int:
        """`start` is by the clock. Without one, it goes on where its camera's last recording ended."""
        last = self.rows("SELECT * FROM recordings WHERE camera = ? ORDER BY id DESC LIMIT 1", recording.camera)
        clocked, before = start is not None, last[0]["frames_before"] + last[0]["frames"] if last else 0
        if start is None:
            start, clocked = (last[0]["end"], last[0]["clocked"]) if last else (0, False)
        values = {"camera": recording.camera, "clocked": clocked, "start": start, "frames_before": before, **origin}
        marks = ", ".join("?" * len(values))
        number = self.run(f"INSERT INTO recordings ({', '.join(values)}) VALUES ({marks})", *values.values())
        self.time_recording(number, recording)
        return number

    def time_recording(self, number: int, recording: Recording) -> None:
        """A stream's grows, so this may come again."""
        times = np.asarray(recording.times, np.float64)
        length = times[-1] + (np.median(np.diff(times)) if len(times) > 1 else 1)
        self.run(
            "UPDATE recordings SET added = ?, end = start + ?, frames = ?, times = ?, sampled = ? WHERE id = ?",
            *(time.time(), float(length), len(times), zlib.compress(times.tobytes())),
            *(zlib.compress(np.array(recording.sampled, np.int32).tobytes()), number),
        )

    def timing(self, recording: int) -> tuple[np.ndarray, list[int]]:
        """The times of its frames from its first, and the numbers of those that were looked at."""
        ((times, sampled),) = self.rows("SELECT times, sampled FROM recordings WHERE id = ?", recording)
        return np.frombuffer(zlib.decompress(times), np.float64), np.frombuffer(
            zlib.decompress(sampled), np.int32
        ).tolist()

    def put_tracklets(self, recording: int, people: dict[Tracklet, int]) -> None:
        """Their times count from the recording's start. Each gets an `id`, and one that has it already is updated."""
        (start,) = self.column("SELECT start FROM recordings WHERE id = ?", recording)
        (times, sampled) = self.timing(recording)
        stands_for = spans(times, sampled)
        for one, person in people.items():
            ends = (start + times[[stands_for[one.frames[0], 0] - 1, stands_for[one.frames[-1], 1] - 1]]).tolist()
            number = self.run(
                "INSERT INTO tracklets VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO UPDATE SET "
                "end = excluded.end, weight = excluded.weight, presence = excluded.presence",
                *(one.id, person, recording, *ends, one.weight, one.presence, one.hint),
            )
            one.id = one.id or number
            boxes = np.c_[one.frames, one.times, one.boxes, one.scores].astype(np.float32)
            self.run(
                "REPLACE INTO looks VALUES (?, ?, ?)", one.id, one.mean.astype(np.float16).tobytes(), boxes.tobytes()
            )
            self.run("DELETE FROM thumbnails WHERE tracklet = ?", one.id)
            self.connection.executemany(
                "INSERT INTO thumbnails VALUES (?, ?, ?, ?)", [(one.id, *t) for t in one.thumbnails]
            )

    def tracklets(self, condition: str, *values: Any) -> dict[Tracklet, int]:
        """Those of table `t` that meet it, each with its person, and with times on its camera's timeline."""
        query = (
            "SELECT t.*, camera, r.start AS origin, mean, boxes FROM tracklets t JOIN looks ON tracklet = t.id "
            f"JOIN recordings r ON r.id = t.recording WHERE {condition} ORDER BY t.id"
        )
        return {_tracklet(row): row["person"] for row in self.connection.execute(query, values)}

    def latest_tracklets(self, people: Collection[int], count: int) -> dict[Tracklet, int]:
        """Up to so many of each person's, the solid ones first."""
        ranked = (
            f"SELECT id, row_number() OVER (PARTITION BY person ORDER BY presence < {CONFIRMED}, id DESC) AS rank "
            f"FROM tracklets WHERE person IN {AMONG}"
        )
        return self.tracklets(f"t.id IN (SELECT id FROM ({ranked}) WHERE rank <= ?)", listed(people), count)

    def thumbnails(self, tracklet: int) -> list[Thumbnail]:
        query = "SELECT quality, time, jpeg FROM thumbnails WHERE tracklet = ? ORDER BY quality DESC"
        return [Thumbnail(*row) for row in self.rows(query, tracklet)]

    def portraits(self, person: int, count: int) -> list[tuple[str, bytes]]:
        """Camera and JPEG of their best thumbnails: each camera's best before any camera's second."""
        ranked = (
            "SELECT camera, n.rowid AS place, quality, "
            "row_number() OVER (PARTITION BY camera ORDER BY quality DESC) AS rank "
            f"FROM {SHOWN} JOIN thumbnails n ON tracklet = t.id WHERE person = ? ORDER BY rank, quality DESC LIMIT ?"
        )
        query = f"SELECT camera, (SELECT jpeg FROM thumbnails WHERE rowid = place) FROM ({ranked})"
        return [(camera, jpeg) for camera, jpeg in self.rows(query, person, count)]

    def keep_apart(self, pairs: Iterable[Sequence[int]]) -> None:
        both_ways = [pair for a, b in pairs if a != b for pair in ((a, b), (b, a))]
        self.connection.executemany("INSERT OR IGNORE INTO apart VALUES (?, ?)", both_ways)

    def merge(self, people: Collection[int]) -> int:
        """Merge people under the oldest number, which is returned, and the name of the oldest who has one."""
        kept, *gone = sorted(set(people))
        if gone:
            names = self.column(
                f"SELECT name FROM people WHERE number IN {AMONG} AND name NOT NULL ORDER BY number", listed(people)
            )
            self.keep_apart(
                (kept, other) for other in self.column(f"SELECT second FROM apart WHERE first IN {AMONG}", listed(gone))
            )
            self.no_longer_apart(gone)
            self.run(f"UPDATE tracklets SET person = ? WHERE person IN {AMONG}", kept, listed(gone))
            merged = (
                f"UPDATE people SET merged_into = ?1, name = NULL WHERE number IN {AMONG} OR merged_into IN {AMONG}"
            )
            self.run(merged.replace("(?)", "(?2)"), kept, listed(gone))
            self.run("UPDATE people SET name = ? WHERE number = ?", next(iter(names), None), kept)
        return kept

    def no_longer_apart(self, people: Collection[int]) -> None:
        pairs = self.rows(f"SELECT first, second FROM apart WHERE first IN {AMONG}", listed(people))
        both_ways = [pair for a, b in pairs for pair in ((a, b), (b, a))]
        self.connection.executemany("DELETE FROM apart WHERE first = ? AND second = ?", both_ways)


def listed(numbers: Iterable[int]) -> str:
    return json.dumps(list(map(int, numbers)))


def shown(seconds: float, clocked: bool) -> Time:
    return datetime.fromtimestamp(seconds) if clocked else seconds


def _tracklet(row: sqlite3.Row) -> Tracklet:
    boxes = np.frombuffer(row["boxes"], np.float32).reshape(-1, 7).astype(np.float64)
    return Tracklet(
        row["camera"],
        row["weight"] * np.frombuffer(row["mean"], np.float16).astype(np.float32),
        row["weight"],
        row["presence"],
        hint=row["hint"],
        frames=boxes[:, 0].astype(int).tolist(),
        times=(row["origin"] + boxes[:, 1]).tolist(),
        boxes=list(boxes[:, 2:6]),
        scores=boxes[:, 6].tolist(),
        recording=row["recording"],
        id=row["id"],
    )
