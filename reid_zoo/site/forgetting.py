"""Erasing people from a site, down to the bytes."""

import os
import sqlite3
from collections.abc import Collection
from pathlib import Path

from reid_zoo.files.formats import checksum
from reid_zoo.files.manifest import is_plain_file, recorded_files
from reid_zoo.files.saving import KEPT
from reid_zoo.site.folder import CROPS, crop_folder, is_report, stems_of, updated
from reid_zoo.site.outputs import annotated_names
from reid_zoo.site.store import AMONG, Store, listed
from reid_zoo.tracking.detection_cache import forget_detections


def tracklets_before(store: Store, time: float) -> list[int]:
    """Footage without a clock is older than the time at which it was added, and no more is known of it."""
    query = "SELECT t.id FROM tracklets t JOIN recordings r ON r.id = recording WHERE iif(clocked, t.start, added) < ?"
    return store.column(query, time)


def erase(store: Store, tracklets: Collection[int], folder: Path | None) -> list[Path]:
    """Erase the tracklets from the store and its folder, and return the files that may still show them."""
    remaining = _still_showing(store, tracklets, folder)
    if folder is not None:  # the files go first, so that a run that is killed can be repeated
        crops = _remove_crops(store, tracklets, folder)
        with updated(folder, lambda name: name in crops or is_report(name)):
            pass
        edited = filter(is_report, recorded_files(folder))
        remaining += [folder / name for name in edited if is_plain_file(folder, name)]
    _delete_rows(store, tracklets)
    return remaining


def _remove_crops(store: Store, tracklets: Collection[int], folder: Path) -> set[str]:
    """Also those that the user has edited, or moved within the folder of crops. Returns the names that they had."""
    stems = stems_of(store.cameras())
    query = "SELECT t.id, camera FROM tracklets t JOIN recordings r ON r.id = recording"
    folders = {crop_folder(stems[c], n) for n, c in store.rows(f"{query} WHERE t.id IN {AMONG}", listed(tracklets))}
    theirs = {name: digest for name, digest in recorded_files(folder).items() if os.path.dirname(name) in folders}
    moved = {digest for name, digest in theirs.items() if not is_plain_file(folder, name)}
    others = (file.relative_to(folder).as_posix() for file in (folder / CROPS).rglob("*")) if moved else ()
    for name in [*theirs, *(n for n in others if is_plain_file(folder, n) and checksum(folder / n) in moved)]:
        if is_plain_file(folder, name):
            (folder / name).unlink()
            if not any((folder / name).parent.iterdir()):
                (folder / name).parent.rmdir()
    return set(theirs)


def _still_showing(store: Store, tracklets: Collection[int], folder: Path | None) -> list[Path]:
    """What we wrote and cannot take them out of: annotated videos, exports, and results that were set aside."""
    recordings = set(store.column(f"SELECT recording FROM tracklets WHERE id IN {AMONG}", listed(tracklets)))
    found = [Path(os.fsdecode(path)) for path in store.column("SELECT value FROM about WHERE key LIKE 'export %'")]
    if folder is not None:
        found += [folder / name for number, _, name in annotated_names(store) if number in recordings]
        found += [path for path in sorted(folder.glob(f"{KEPT}*")) if path.is_dir()]
    return [path for path in found if path.exists()] if recordings else []


def _delete_rows(store: Store, tracklets: Collection[int]) -> None:
    """And the people who have no others. The file keeps a note until `scrub` has run."""
    chosen = listed(tracklets)
    people = store.column(f"SELECT DISTINCT person FROM tracklets WHERE id IN {AMONG}", chosen)
    recordings = f"SELECT recording FROM tracklets WHERE id IN {AMONG}"
    for stamp in store.column(f"SELECT stamp FROM recordings WHERE stamp NOT NULL AND id IN ({recordings})", chosen):
        forget_detections(stamp)
    store.run(f"DELETE FROM tracklets WHERE id IN {AMONG}", chosen)
    gone = store.column(f"SELECT value FROM {AMONG} WHERE value NOT IN (SELECT person FROM tracklets)", listed(people))
    store.no_longer_apart(gone)
    store.run(f"DELETE FROM people WHERE coalesce(merged_into, number) IN {AMONG}", listed(gone))
    store.note("generation", store.about("generation", 0) + 1)
    store.note("unscrubbed", True)


def scrub(connection: sqlite3.Connection) -> None:
    """Write the file anew and empty its journal, since SQLite may leave old bytes in both."""
    if connection.execute("SELECT 1 FROM about WHERE key = 'unscrubbed'").fetchall():
        connection.execute("VACUUM")
        if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise OSError(
                "Another program is still reading the site, so its journal may hold what was forgotten. Close it."
            )
        connection.execute("DELETE FROM about WHERE key = 'unscrubbed'")
