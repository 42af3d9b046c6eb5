"""Many renames within one folder, all or none. A journal lets any process undo those of one that was killed."""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

Move = tuple[str, str]  # from and to, as names below the folder, with forward slashes


def is_inside(folder: Path, name: str) -> bool:
    """Whether a name stays below a resolved folder, and passes no link."""
    path = folder / name
    return folder in path.parents and Path(os.path.realpath(path)) == path


def require_room(folder: Path, name: str) -> None:
    """Raise if anything has this name, or if a file or link stands where one of its folders would."""
    path = folder
    for part in name.split("/"):
        path /= part
        if os.path.lexists(path) and (path == folder / name or path.is_symlink() or not path.is_dir()):
            raise FileExistsError(
                f"{path} is in the way. reid_zoo did not write it, or it has been changed since, so it is not "
                "overwritten. Move it, or choose another folder."
            )


def move_all(folder: Path, moves: Sequence[Move], journal: Path, folder_mode: int) -> None:
    """Move the files, replacing nothing. If this is interrupted, the `journal` stays for `undo`."""
    written = journal.with_suffix(".tmp")
    written.write_text(json.dumps([(*move, _stamp(folder / move[0])) for move in moves]), encoding="utf-8")
    written.replace(journal)
    for source, goal in moves:
        require_room(folder, goal)
        for parent in reversed(Path(goal).parents[:-1]):
            (folder / parent).mkdir(folder_mode, exist_ok=True)
        (folder / source).rename(folder / goal)
    journal.unlink()
    _prune(folder, (source for source, _ in moves))


def undo(folder: Path, journal: Path) -> None:
    """Take back the moves that were made, except of files that have changed since. It can be repeated at any point."""
    if not journal.is_file():
        return
    moves = json.loads(journal.read_bytes() or "[]")
    moves = [(source, goal, stamp) for source, goal, stamp in moves if is_inside(folder, source)]
    for source, goal, stamp in reversed(moves):
        moved = is_inside(folder, goal) and (folder / goal).is_file() and _stamp(folder / goal) == stamp
        if moved and not os.path.lexists(folder / source):
            (folder / source).parent.mkdir(parents=True, exist_ok=True)
            (folder / goal).rename(folder / source)
    journal.unlink()
    _prune(folder, (goal for _, goal, _ in moves if is_inside(folder, goal)))


def _stamp(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns]


def _prune(folder: Path, names: Iterable[str]) -> None:
    """Remove the folders that these files have left empty."""
    parents = {parent for name in names for parent in (folder / name).relative_to(folder).parents[:-1]}
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()
