"""Saving a file or a folder whole, or not at all."""

import errno
import logging
import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from reid_zoo.files.moves import move_all
from reid_zoo.files.places import StrPath
from reid_zoo.files.scratch import JOURNAL, NEW, OLD, PREFIX, scratch_in, sweep, sweep_beside

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
PRIVATE_FILE, PRIVATE_FOLDER, ANY_FOLDER = 0o600, 0o700, 0o777
KEPT = "earlier"

log = logging.getLogger(__name__)


class Earlier(NamedTuple):
    """The files of a folder that make way for a new save, by their names below it."""

    replaced: Sequence[str] = ()  # known to be just as we wrote them
    kept: Sequence[str] = ()  # ours, but perhaps with somebody's work in them, so they move to a folder `KEPT`


def contents(folder: Path) -> set[str]:
    """The names in a folder, without drafts and what a freshly formatted disk has."""
    sweep(folder)
    return {name for name in os.listdir(folder) if not name.startswith(PREFIX) and name != "lost+found"}


def refuse_existing(target: Path) -> None:
    """Raise unless `target` is free. An empty folder counts as free."""
    sweep_beside(target)
    if contents(target) if target.is_dir() else target.exists():
        raise FileExistsError(f"{target} already exists. Choose another name, or ask to overwrite it.")


@contextmanager
def atomic(
    target: StrPath,
    *,
    overwrite: bool = False,
    private: bool = False,
    earlier: Callable[[Path], Earlier] = lambda _: Earlier(),
    last: Sequence[str] = (),
) -> Iterator[Path]:
    """Yield a path at which to write a file or folder, which becomes `target` only if the block succeeds.

    A file that is replaced passes on its mode. A folder that exists stays, and gets the new files. All earlier ones
    leave before the first new one arrives, so the two never mix.

    Args:
        private: Whether what is new is for its owner alone. Otherwise the umask decides.
        earlier: Says which files of an existing folder make way. Any other file in the way is an error.
        last: The files by which a reader knows that a folder is whole. They leave first and arrive last.
    """
    target = Path(target).expanduser().resolve()
    sweep_beside(target)
    sweep(target)
    if not overwrite:
        refuse_existing(target)
    with _explained(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        # A folder may be a mount point, or all that we may write to.
        with scratch_in(target if target.is_dir() else target.parent) as scratch:
            draft = scratch / NEW / (target.name or NEW)
            yield draft
            _set_modes(draft, target, private)
            if scratch.parent == target and draft.is_dir():
                _take_turn(scratch)
            if not overwrite:
                refuse_existing(target)
            if not (draft.is_dir() and target.is_dir()):
                _replace(draft, target)
            elif scratch.parent == target:
                _fill(target, scratch, draft, earlier(target), last, private)
            else:  # somebody has made the folder meanwhile
                with atomic(target, overwrite=overwrite, private=private, earlier=earlier, last=last) as inside:
                    draft.rename(inside)


def _replace(draft: Path, target: Path) -> None:
    if target.exists() and not (target.is_file() and draft.is_file()):
        raise FileExistsError(f"{target} is not a {'folder' if draft.is_dir() else 'file'}, so it is not overwritten.")
    draft.replace(target)


def _take_turn(scratch: Path) -> None:
    """Of two saves into one folder, each shows its journal before it looks for the other's, so both never go on."""
    (scratch / JOURNAL).touch()
    sweep(scratch.parent)
    if any(journal.parent != scratch for journal in scratch.parent.glob(f"{PREFIX}*/{JOURNAL}")):
        raise FileExistsError(f"Another save into {scratch.parent} is under way. Try again when it has ended.")


def _fill(folder: Path, scratch: Path, draft: Path, earlier: Earlier, last: Sequence[str], private: bool) -> None:
    names = (f"{KEPT}-{number}" if number > 1 else KEPT for number in count(1))
    aside = next(name for name in names if not os.path.lexists(folder / name))
    leaving = [(name, f"{scratch.name}/{OLD}/{number}") for number, name in enumerate(earlier.replaced)]
    leaving += [(name, f"{aside}/{name}") for name in earlier.kept]
    files = (file for file in draft.rglob("*") if file.is_file())
    arriving = [(file.relative_to(folder).as_posix(), file.relative_to(draft).as_posix()) for file in files]
    leaving.sort(key=lambda move: move[0] not in last)
    arriving.sort(key=lambda move: move[1] in last)
    move_all(folder, leaving + arriving, scratch / JOURNAL, PRIVATE_FOLDER if private else ANY_FOLDER)
    if earlier.kept:
        log.warning(
            "Some earlier files, such as %s, may hold changes of yours. They are now in %s, which you may delete.",
            earlier.kept[0],
            folder / aside,
        )


def _set_modes(draft: Path, target: Path, private: bool) -> None:
    for new in (draft, *draft.rglob("*")):
        old = target / new.relative_to(draft)
        with suppress(OSError):  # not every file system has modes
            if new.is_file() and old.is_file():
                _pass_on_mode(old.stat(), new)
            elif private:
                new.chmod(PRIVATE_FOLDER if new.is_dir() else PRIVATE_FILE)


def _pass_on_mode(old: os.stat_result, new: Path) -> None:
    mode = stat.S_IMODE(old.st_mode)
    if sys.platform != "win32" and new.stat().st_gid != old.st_gid:
        try:
            os.chown(new, -1, old.st_gid)
        except OSError:  # those rights were meant for another group
            mode &= ~stat.S_IRWXG
    new.chmod(mode)


@contextmanager
def _explained(target: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # libraries written in Rust or C pass the system's words on in errors of their own
        if cause := next((text for text in map(os.strerror, NO_ROOM) if text in str(error)), None):
            raise OSError(
                f"There is no room to write {target} ({cause}). Free some space; nothing was lost."
            ) from error
        raise
