"""Which camera each video belongs to, and which detections and clock time belong to each video."""

import hashlib
import logging
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from reid_zoo.files import StrPath
from reid_zoo.io.footage import FrameFolder
from reid_zoo.io.frames import Footage
from reid_zoo.site.store import Store

Files = StrPath | Sequence[StrPath]
Sources = Files | Mapping[str, Files]
Moment = datetime | str
Starts = Moment | Sequence[Moment] | Mapping[str, Moment | Sequence[Moment]]

WORD = re.compile(r"[^\W\d_]+|\d+")
SAMPLE = 2**20  # bytes, from each of three places in a file

log = logging.getLogger(__name__)


class Source(NamedTuple):
    camera: str
    video: StrPath
    detections: StrPath | None = None
    start: float | None = None  # seconds since 1970


def sources_of(videos: Sources, detections: Sources | None = None, start: Starts | None = None) -> list[Source]:
    if isinstance(videos, Mapping):
        named = [(str(camera), file) for camera, own in videos.items() for file in _listed(own)]
    else:
        named = list(zip(camera_names(_listed(videos)), _listed(videos), strict=True))
    return paired(named, detections, start)


def paired(named: Sequence[tuple[str, StrPath]], detections: Sources | None, start: Starts | None) -> list[Source]:
    """Pair each video, given as its camera and file, with its detections and start."""
    if not named:
        raise ValueError("Give at least one video.")
    cameras = [camera.encode(errors="replace").decode() for camera, _ in named]
    files = (
        _by_camera(detections, cameras, "detections")
        if isinstance(detections, Mapping)
        else _by_name(detections, named)
    )
    starts = [None if moment is None else seconds_of(moment) for moment in _starts(start, cameras)]
    return list(map(Source, cameras, (video for _, video in named), files, starts, strict=True))


def seconds_of(moment: Moment) -> float:
    """Since 1970. A time without a zone is local."""
    try:
        return (moment if isinstance(moment, datetime) else datetime.fromisoformat(str(moment))).timestamp()
    except (ValueError, OverflowError) as error:
        raise ValueError(f"Expected a date and time such as 2027-01-04T08:00:00; got {moment!r}.") from error


def fingerprint_of(footage: Footage) -> str:
    """A hash of its contents, by which it is known again wherever it has moved."""
    files = list(footage.files.values()) if isinstance(footage, FrameFolder) else [footage.path]
    digest = hashlib.sha256(str(len(files)).encode())
    for name in files[:: 1 + len(files) // 8]:
        with open(name, "rb") as file:
            digest.update(str(size := os.fstat(file.fileno()).st_size).encode())
            for place in sorted({0, max(0, size - SAMPLE) // 2, max(0, size - SAMPLE)}):
                file.seek(place)
                digest.update(file.read(SAMPLE))
    return digest.hexdigest()


def new_among(store: Store, sources: Sequence[Source], origins: Sequence[dict[str, Any]]) -> list[int]:
    """The places of those that the site has not had, under that camera or from that path."""
    new, seen = [], set[tuple[str, str]]()
    for place, (source, origin) in enumerate(zip(sources, origins, strict=True)):
        query = "SELECT 1 FROM recordings WHERE fingerprint = ? AND (camera = ? OR source = ?)"
        if (key := (source.camera, origin["fingerprint"])) in seen or store.rows(
            query, key[1], key[0], origin["source"]
        ):
            log.warning("%s was added before, and is left out.", source.video)
            continue
        clocked = store.column(
            "SELECT clocked FROM recordings WHERE camera = ? ORDER BY id DESC LIMIT 1", source.camera
        )
        if source.start is None and any(clocked) and source.camera not in {camera for camera, _ in seen}:
            raise ValueError(f"{source.camera} has clock times, so {source.video} needs its start time too.")
        new.append(place)
        seen.add(key)
    return new


def camera_names(sources: Sequence[StrPath]) -> list[str]:
    """After their files."""
    paths = [Path(os.path.abspath(os.path.expanduser(source))) for source in sources]
    if len(set(paths)) < len(paths):
        raise ValueError(f"{Counter(paths).most_common(1)[0][0]} is given twice.")
    # Files of one name are told apart by their folders, and failing that by their endings.
    parts = [(*path.parts[1:-1], path.name if path.is_dir() else path.stem) for path in paths]
    parts = [(*own[:-1], path.name) if parts.count(own) > 1 else own for own, path in zip(parts, paths, strict=True)]
    names = [_shortest_ending(own, parts) for own in parts]
    if len(set(names)) < len(names):
        raise ValueError(f"Two videos would both be called {Counter(names).most_common(1)[0][0]}. Rename one.")
    return names


def _shortest_ending(own: tuple[str, ...], everyones: list[tuple[str, ...]]) -> str:
    for depth in range(1, len(own) + 1):
        name = "-".join(own[-depth:])
        if sum("-".join(parts[-depth:]).casefold() == name.casefold() for parts in everyones) == 1:
            break
    return name


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike | datetime) else list(given)


def _by_camera(given: Mapping[str, Any], cameras: list[str], what: str) -> list[Any]:
    """One for each video, or None. Of `start`, the first of a camera's is enough."""
    lists = {str(camera): _listed(own) for camera, own in given.items()}
    for camera, own in lists.items():
        if camera not in cameras:
            raise ValueError(
                f"There are {what} for {camera!r}, but the cameras are {', '.join(dict.fromkeys(cameras))}."
            )
        if len(own) != cameras.count(camera) and (what, len(own)) != ("start times", 1):
            raise ValueError(f"{camera} has {cameras.count(camera)} videos, but {what} for {len(own)}.")
    return [lists[camera].pop(0) if lists.get(camera) else None for camera in cameras]


def _starts(start: Starts | None, cameras: list[str]) -> list[Moment | None]:
    if start is None or isinstance(start, Mapping):
        return _by_camera(start or {}, cameras, "start times")
    moments, distinct = _listed(start), list(dict.fromkeys(cameras))
    if len(moments) == len(cameras):
        return moments
    if len(moments) not in (1, len(distinct)):
        raise ValueError(f"Expected one start time, one for each camera or one for each video; got {len(moments)}.")
    return _by_camera(dict(zip(distinct, moments * len(distinct), strict=False)), cameras, "start times")


def _by_name(detections: Files | None, named: Sequence[tuple[str, StrPath]]) -> list[StrPath | None]:
    """A file goes with the video whose name it holds, as cam1_det.txt does. Any others go in the order given."""
    if detections is None:
        return [None] * len(named)
    if len(files := _listed(detections)) != len(named):
        raise ValueError(f"Expected a file of detections for each of {len(named)} videos; got {len(files)}.")
    chosen: dict[int, StrPath] = {}
    for file in files:
        # Videos of one name are told apart by their folders.
        fits = [
            (max(_fit(Path(v).stem, file), _fit(camera, file)), _fit(Path(v).parent.name, file)) for camera, v in named
        ]
        best = [place for place, fit in enumerate(fits) if fit == max(fits) and any(fit[0])]
        if len(best) == 1 and chosen.setdefault(best[0], file) is not file:
            raise ValueError(f"Both {chosen[best[0]]} and {file} seem to be for {named[best[0]][1]}. Rename one.")
    others = [file for file in files if not any(file is one for one in chosen.values())]
    pairs = [chosen[place] if place in chosen else others.pop(0) for place in range(len(named))]
    for (_, video), file in zip(named, pairs, strict=True):
        log.info("%s takes its boxes from %s.", video, file)
    return list(pairs)


def _fit(name: str, file: StrPath) -> tuple[int, int]:
    """How near the end of the file's path the name stands as whole words, and how long it is."""
    words = [f" {' '.join(WORD.findall(text.casefold()))} " for text in (name, *Path(file).with_suffix("").parts[-3:])]
    places = [place for place, part in enumerate(words[1:], 5 - len(words)) if words[0] in part and words[0].strip()]
    return (places[-1], len(words[0])) if places else (0, 0)
