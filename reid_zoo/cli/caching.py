"""`reid-zoo cache`."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from reid_zoo.files import cache_folder
from reid_zoo.files.places import CACHED
from reid_zoo.files.scratch import PREFIX, UNLOCKED, sweep

LOCK = r"[0-9a-f]{16}.*\.lock"
RENDERED = r"synthetic-\d+-v\d+-\d+(x\d+){3}"


def cache(clear: bool) -> None:
    root = cache_folder()
    contents = (
        CACHED | {".": RENDERED} | {draft.name: RENDERED for draft in root.glob(".*") if UNLOCKED.fullmatch(draft.name)}
    )
    entries = [entry for folder, name in contents.items() for entry in _named(root / folder, name)]
    counted = [*entries, *root.glob(f"{PREFIX}*")]
    size = _size(counted)
    if clear:
        sweep(root)
        locks = [
            *_named(root, rf"{RENDERED}\.lock"),
            *(lock for folder in CACHED for lock in _named(root / folder, LOCK)),
        ]
        _remove(entries, [lock for lock in locks if not lock.stat().st_size])
        for folder in {entry.parent for entry in (*entries, *locks)} - {root}:
            with suppress(OSError):  # unless it is empty
                folder.rmdir()
        size -= _size(counted)
    print(f"{root} {'is rid of' if clear else 'holds'} {size / 1e6:,.1f} MB of pictures, keypoints, targets and boxes.")


def _named(folder: Path, name: str) -> list[Path]:
    return [entry for entry in folder.glob("*") if re.fullmatch(name, entry.name) and not entry.is_symlink()]


def _size(entries: list[Path]) -> int:
    return sum(file.stat().st_size for entry in entries for file in (entry, *entry.rglob("*")) if file.is_file())


def _remove(entries: list[Path], locks: list[Path]) -> None:
    """What a live run is writing stays."""
    busy = set()
    for lock in locks:
        try:
            with FileLock(lock, timeout=0):
                pass
        except Timeout:
            busy.add(lock.with_suffix(""))
        else:
            lock.unlink(missing_ok=True)
    for entry in set(entries) - busy:
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
