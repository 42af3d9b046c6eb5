"""Hidden folders for drafts, which do not outlast the save that made them.

Each is locked while its process lives. The system lifts the lock of a killed one, so a later run knows what to remove.
"""

import os
import re
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from reid_zoo.files.moves import undo

PREFIX = ".partial-reid_zoo-"
LOCK, JOURNAL, NEW, OLD = "lock", "journal", "new", "old"  # what a scratch folder holds
UNLOCKED = re.compile(r"\.partial-[a-z0-9_]{8}")  # the scratch folders of version 0.1.0
NO_LOCKS = (OSError, NotImplementedError)  # some clusters' file systems have none
MINUTE, HOUR = 60, 3600
CROWD = 1000  # entries

_open: dict[Path, tuple[int, int]] = {}  # who made each of those in use here; a forked process inherits them
_crowded: set[Path] = set()


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """Yield a private folder that holds an empty `NEW`. Afterwards its unfinished moves are undone, and it is gone."""
    scratch = Path(tempfile.mkdtemp(prefix=PREFIX, dir=folder))
    lock = FileLock(scratch / LOCK)
    _open[scratch] = _this_thread()
    with _emptied_on_sigterm():
        try:
            with suppress(*NO_LOCKS):
                lock.acquire()
            (scratch / NEW).mkdir()
            yield scratch
        finally:
            try:
                _discard(scratch, lock)
            finally:
                del _open[scratch]


def sweep(folder: Path) -> None:
    """Undo and remove what killed saves have left in a folder."""
    for name in _listed(folder):
        if name.startswith(PREFIX) and (scratch := folder.resolve() / name) not in _open:
            _remove_if_abandoned(scratch)


def sweep_beside(target: Path) -> None:
    """A crowded folder is swept once a process, or saving many files into it would take quadratic time."""
    if target.parent in _crowded:
        return
    if len(names := _listed(target.parent)) > CROWD:
        _crowded.add(target.parent)
    sweep(target.parent)
    for scratch in (target.parent / name for name in names if UNLOCKED.fullmatch(name)):
        with suppress(OSError):
            if _listed(scratch) == [target.name] and _is_idle(scratch, HOUR):
                shutil.rmtree(scratch)


def _remove_if_abandoned(scratch: Path) -> None:
    with suppress(*NO_LOCKS, ValueError, TypeError):  # it is in use, or another user's, or its journal is damaged
        # Without `NEW`, its process may be about to lock it.
        if not scratch.is_symlink() and ((scratch / NEW).is_dir() or _is_idle(scratch, MINUTE)):
            (lock := FileLock(scratch / LOCK)).acquire(timeout=0)
            _discard(scratch, lock)


def _discard(scratch: Path, lock: FileLock) -> None:
    try:
        _empty(scratch)
    finally:
        lock.release()  # Windows deletes no open file
    shutil.rmtree(scratch, ignore_errors=True)


def _empty(scratch: Path) -> None:
    undo(scratch.parent, scratch / JOURNAL)  # if that fails, the earlier files stay here for another try
    for part in (OLD, NEW):
        shutil.rmtree(scratch / part, ignore_errors=True)


@contextmanager
def _emptied_on_sigterm() -> Iterator[None]:
    """Only where the signal would end the process at once. A handler of the program's, such as Lightning's, stays."""
    in_main = threading.current_thread() is threading.main_thread()
    if unhandled := in_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    finally:
        if unhandled and signal.getsignal(signal.SIGTERM) is _terminate:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _terminate(number: int, _: object) -> None:
    signal.signal(number, signal.SIG_DFL)
    for scratch, maker in reversed(_open.copy().items()):
        if maker == _this_thread():  # the others still run, so theirs are left to the next sweep
            with suppress(OSError):
                _empty(scratch)
                shutil.rmtree(scratch)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # a container's first process survives that


def _this_thread() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()


def _is_idle(scratch: Path, seconds: float) -> bool:
    return all(time.time() - path.lstat().st_mtime > seconds for path in (scratch, *scratch.rglob("*")))


def _listed(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
