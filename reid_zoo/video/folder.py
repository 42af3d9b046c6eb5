"""The folder that `track` writes: the names in it, and which files a new result may replace."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from reid_zoo.files import atomic, refuse_existing
from reid_zoo.files.manifest import MANIFEST, is_plain_file, unchanged_files, write_manifest
from reid_zoo.files.moves import require_room
from reid_zoo.files.saving import Earlier, contents
from reid_zoo.io.text import as_text

VISITS, PAGE, CROPS = "visits.csv", "index.html", "crops"
A_CROP = re.compile(r"\d+/\d{6,}\.jpg")  # below a camera's folder


def rows_file(stem: str) -> str:
    return f"{stem}.txt"


def video_file(stem: str) -> str:
    return f"{stem}.tracked.mp4"


def stems_of(cameras: Collection[str]) -> dict[str, str]:
    """What each camera's files are called."""
    stems = {camera: _stem(camera) for camera in cameras}
    if len({stem.casefold() for stem in stems.values()}) < len(stems):
        raise ValueError(f"Two of the cameras {', '.join(stems)} would share a file. Rename one.")
    return stems


@contextmanager
def result_folder(
    folder: Path, cameras: Collection[str], *, crops: bool, videos: bool, overwrite: bool
) -> Iterator[Path]:
    """Yield an empty folder, whose files take the place of the earlier result if the block succeeds."""
    require_free_folder(folder, cameras, crops=crops, videos=videos, overwrite=overwrite)
    earlier = partial(_earlier, stems=stems_of(cameras).values())
    with atomic(folder, overwrite=overwrite, private=True, earlier=earlier, last=[VISITS]) as draft:
        draft.mkdir()
        yield draft
        write_manifest(draft)


def require_free_folder(folder: Path, cameras: Collection[str], *, crops: bool, videos: bool, overwrite: bool) -> None:
    """Raise now, before the slow work, if a result for these cameras could not be saved there."""
    stems = stems_of(cameras).values()
    if not overwrite:
        refuse_existing(folder)
    elif folder.is_file():
        raise FileExistsError(f"{folder} is not a folder, so it is not overwritten.")
    elif folder.is_dir() and contents(folder := folder.resolve()):
        leaving = {name.casefold() for names in _earlier(folder, stems) for name in names}
        for name in _names(folder, stems, crops=crops, videos=videos):
            if name.casefold() not in leaving:
                require_room(folder, name)


def _earlier(folder: Path, stems: Iterable[str]) -> Earlier:
    """Of a result that has no manifest, nobody can say which files were edited. So all are kept."""
    if recorded := unchanged_files(folder):
        return Earlier(replaced=recorded)
    if (cameras := _cameras_in_visits(folder)) is None:
        return Earlier()
    # A camera that saw nobody has no visit, and an empty file.
    empty = {stem for stem in stems if (file := folder / rows_file(stem)).is_file() and not file.stat().st_size}
    names = _names(folder, sorted({*map(_stem, cameras), *empty}), crops=True, videos=True)
    return Earlier(kept=[name for name in dict.fromkeys(names) if is_plain_file(folder, name)])


def _cameras_in_visits(folder: Path) -> set[str] | None:
    """None unless the folder has a table of visits as `track` writes it."""
    if not is_plain_file(folder, VISITS):
        return None
    with (folder / VISITS).open(newline="", encoding="utf-8-sig", errors="replace") as file:
        if not file.readline().startswith("person,camera,start,end"):
            return None
        cells = {row[1] for row in csv.reader(file) if len(row) > 1}
    return {cell[1:] if as_text(cell[1:]) == cell else cell for cell in cells}


def _names(folder: Path, stems: Iterable[str], *, crops: bool, videos: bool) -> Iterator[str]:
    """The names that a result may take. Of crops, these are the first and all that the folder has already."""
    yield from (VISITS, PAGE, MANIFEST)
    for stem in stems:
        yield rows_file(stem)
        if videos:
            yield video_file(stem)
        if crops:
            root = folder / CROPS / stem
            present = (file.relative_to(root).as_posix() for file in root.glob("*/*"))
            yield from (f"{CROPS}/{stem}/{name}" for name in ("1/000001.jpg", *present) if A_CROP.fullmatch(name))


def _stem(camera: str) -> str:
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.|^$', "_", camera)
