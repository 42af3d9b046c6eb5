"""A site's folder: the names in it, and which of its files may be replaced."""

import csv
import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from reid_zoo.files import atomic, refuse_existing
from reid_zoo.files.formats import checksum
from reid_zoo.files.manifest import MANIFEST, is_plain_file, recorded_files, unchanged_files, write_manifest
from reid_zoo.files.moves import require_room
from reid_zoo.files.saving import Earlier, contents
from reid_zoo.io.text import as_text
from reid_zoo.storage import site_file

VISITS, PEOPLE, TRACKLETS, PAGE, CROPS = "visits.csv", "people.csv", "tracklets.csv", "index.html", "crops"
A_CROP = re.compile(r"\d+/\d{6,}\.jpg")  # below a camera's folder

log = logging.getLogger(__name__)


def rows_file(stem: str) -> str:
    return f"{stem}.txt"


def video_file(stem: str, number: int = 1) -> str:
    """The name of the annotated video of a camera's first recording, or of a later one."""
    return f"{stem}{f'.{number}' * (number > 1)}.tracked.mp4"


def crop_folder(stem: str, tracklet: int) -> str:
    return f"{CROPS}/{stem}/{tracklet}"


def is_report(name: str) -> bool:
    """Whether it is written anew after each change, unlike crops and videos."""
    return not name.startswith(f"{CROPS}/") and not name.endswith(".mp4")


def start_site(folder: Path) -> None:
    if (folder / VISITS).exists():
        raise FileExistsError(
            f"{folder} holds a result without a store, which cannot be added to. Choose another folder."
        )
    if folder.is_file():
        raise FileExistsError(f"{folder} is not a folder.")
    with atomic(folder, overwrite=True, private=True) as draft:
        draft.mkdir()
        site_file.copy(site_file.in_memory(), draft / site_file.NAME)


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
        write_manifest(draft, besides=[site_file.NAME])


@contextmanager
def updated(folder: Path, outdated: Callable[[str], bool]) -> Iterator[Path]:
    """Yield an empty folder, whose files join a site's if the block succeeds, while its `outdated` ones leave.

    A file that the user has made or edited stays, and a new one of its name is left out.
    """
    folder = folder.resolve()
    recorded = recorded_files(folder)
    stale = {name: digest for name, digest in recorded.items() if outdated(name) and is_plain_file(folder, name)}
    leaving = [name for name, digest in stale.items() if checksum(folder / name) == digest]
    earlier = Earlier([*leaving, *[MANIFEST] * is_plain_file(folder, MANIFEST)])
    with atomic(folder, overwrite=True, private=True, earlier=lambda _: earlier, last=[VISITS]) as draft:
        draft.mkdir()
        yield draft
        names = {file.relative_to(draft).as_posix() for file in draft.rglob("*") if file.is_file()}
        for name in sorted(names.difference(leaving)):
            try:
                require_room(folder, name)
            except FileExistsError:
                log.warning("%s is yours or holds changes of yours, so it is not brought up to date.", folder / name)
                (draft / name).unlink()
        edited = stale.keys() - leaving
        write_manifest(
            draft, {name: digest for name, digest in recorded.items() if name in edited or not outdated(name)}
        )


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
        store = [f"{site_file.NAME}{end}" for end in ("", "-wal", "-shm")] * site_file.is_site(folder)
        return Earlier(replaced=[*recorded, *(name for name in store if is_plain_file(folder, name))])
    if (cameras := _cameras_in_visits(folder)) is None:
        return Earlier()
    # A camera that saw nobody has no visit, and an empty file.
    empty = {stem for stem in stems if (file := folder / rows_file(stem)).is_file() and not file.stat().st_size}
    names = _names(folder, sorted({*map(_stem, cameras), *empty}), crops=True, videos=True)
    foreign = (
        () if site_file.is_site(folder) else (site_file.NAME, PEOPLE, TRACKLETS)
    )  # older results had none of these
    return Earlier(kept=[name for name in dict.fromkeys(names) if is_plain_file(folder, name) and name not in foreign])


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
    yield from (VISITS, PEOPLE, TRACKLETS, PAGE, MANIFEST, site_file.NAME)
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
