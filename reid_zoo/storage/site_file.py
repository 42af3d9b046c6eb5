"""A site's SQLite file: its tables, and how it is opened."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from reid_zoo.files import require_format

NAME = "site.db"
FORMAT_VERSION, APPLICATION = 1, 0x52654944  # "ReID"
PATIENCE = 600  # seconds for which a writer waits for another

# Times are seconds: since 1970 where a recording is `clocked`, and otherwise since its camera's first frame.
SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE about (key TEXT PRIMARY KEY, value);
CREATE TABLE model_files (name TEXT PRIMARY KEY, content BLOB);
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY AUTOINCREMENT, camera TEXT NOT NULL, source BLOB, fingerprint TEXT, stamp TEXT,
    frame_rate REAL, added REAL, clocked INTEGER, start REAL, end REAL,
    frames_before INTEGER, frames INTEGER, times BLOB, sampled BLOB
);
CREATE TABLE people (
    number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, ignored INTEGER DEFAULT 0, merged_into INTEGER
);
CREATE TABLE apart (first INTEGER, second INTEGER, PRIMARY KEY (first, second)) WITHOUT ROWID;
CREATE TABLE tracklets (
    id INTEGER PRIMARY KEY AUTOINCREMENT, person INTEGER NOT NULL, recording INTEGER NOT NULL, start REAL, end REAL,
    weight REAL, presence REAL, hint INTEGER, corrected INTEGER DEFAULT 0
);
CREATE TABLE looks (tracklet INTEGER PRIMARY KEY REFERENCES tracklets ON DELETE CASCADE, mean BLOB, boxes BLOB);
CREATE TABLE thumbnails (tracklet INTEGER REFERENCES tracklets ON DELETE CASCADE, quality REAL, time REAL, jpeg BLOB);
CREATE INDEX recordings_by_camera ON recordings (camera);
CREATE INDEX people_by_merge ON people (merged_into);
CREATE INDEX tracklets_by_person ON tracklets (person);
CREATE INDEX tracklets_by_recording ON tracklets (recording, end);
CREATE INDEX thumbnails_by_tracklet ON thumbnails (tracklet);
"""


def in_memory() -> sqlite3.Connection:
    connection = _configured(sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False))
    connection.executescript(SCHEMA)
    return connection


def copy(source: sqlite3.Connection, file: Path) -> None:
    with closing(sqlite3.connect(file)) as target:
        source.backup(target)
        target.execute("PRAGMA journal_mode = WAL")  # so that readers work beside a writer


@contextmanager
def opened(file: Path) -> Iterator[sqlite3.Connection]:
    """SQLite's errors become ones that name the file."""
    mode = (
        "mode=rw" if os.access(file.parent, os.W_OK) else "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
    )
    try:
        address = f"{file.absolute().as_uri()}?{mode}"
        with closing(sqlite3.connect(address, timeout=PATIENCE, isolation_level=None, uri=True)) as connection:
            if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION:
                raise ValueError(f"{file} is not a site of reid_zoo.")
            require_format(file, connection.execute("PRAGMA user_version").fetchone()[0], FORMAT_VERSION)
            yield _configured(connection)
    except sqlite3.OperationalError as error:
        raise OSError(f"Cannot use {file}: {error}. What was added before is safe.") from error
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{file} is not a site of reid_zoo, or it is damaged: {error}") from error


def is_site(folder: Path) -> bool:
    if not (folder / NAME).is_file():
        return False
    with (folder / NAME).open("rb") as file:
        return file.read(72)[68:] == APPLICATION.to_bytes(4, "big")


def latest_thumbnails(folder: Path, tracklets: int) -> list[tuple[str, int, bytes]]:
    """Camera, tracklet and JPEG, of up to so many of each camera's latest tracklets, the fragments last."""
    query = """
        SELECT camera, id, jpeg FROM (
            SELECT camera, t.id, row_number() OVER (PARTITION BY camera ORDER BY t.weight < 2, t.id DESC) AS rank
            FROM tracklets t JOIN recordings r ON r.id = recording JOIN people ON number = person WHERE NOT ignored
        ) JOIN thumbnails ON tracklet = id WHERE rank <= ? ORDER BY id
    """
    with opened(folder / NAME) as connection:
        return list(map(tuple, connection.execute(query, (tracklets,))))


def _configured(connection: sqlite3.Connection) -> sqlite3.Connection:
    connection.row_factory = sqlite3.Row
    connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA synchronous = FULL")
    return connection
