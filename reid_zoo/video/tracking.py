"""Videos in, people across cameras out."""

import io
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from reid_zoo.files import StrPath
from reid_zoo.io.boxes import crops_in
from reid_zoo.networks.config import identity_of
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.progress import progress_bar
from reid_zoo.search.gallery import Gallery
from reid_zoo.video.detection import DEFAULT_DETECTOR, Detections, Detector, Remembered, read_detections
from reid_zoo.video.following import Follower, Track, embedded, heights, visibility
from reid_zoo.video.found import Found, Portrait
from reid_zoo.video.paths import every_frame, visits_in
from reid_zoo.video.people import DROPPED, people_of
from reid_zoo.video.reading import Footage, open_footage
from reid_zoo.zoo.loading import reid_model

Sources = StrPath | Sequence[StrPath] | Mapping[str, StrPath]

PORTRAIT = (64, 128)


def track(
    videos: Sources,
    detections: Sources | None = None,
    model: ReIDModel | StrPath | None = None,
    *,
    detector: StrPath = DEFAULT_DETECTOR,
    fps: float = 5,
    frame_rate: float | None = None,
    gallery: Gallery | None = None,
    progress: bool = False,
) -> Found:
    """Who went where, and when. The cameras need not overlap or share a clock.

    Args:
        videos: Files or folders of frames, one a camera: by the cameras' names, or a list, to name them by file.
        detections: MOTChallenge files, by the same names or in the same order. Without them, the detector runs.
        model: By default the gallery's, or else the zoo's default.
        detector: An object-detection model of the Hugging Face Hub, or a folder of one.
        fps: How many frames a second are looked at. Boxes in between are interpolated.
        frame_rate: Of folders of frames; by default that of their seqinfo.ini, or 25.
        gallery: Known people, whose names those who are found may get.
    """
    if not (0 < fps < np.inf and (frame_rate is None or 0 < frame_rate < np.inf)):
        raise ValueError("fps and frame_rate must be above 0.")
    footage = {camera: open_footage(source, frame_rate) for camera, source in by_camera(videos).items()}
    given = {
        camera: read_detections(file, len(footage[camera].times))
        for camera, file in _files(detections, footage).items()
    }
    network = reid_model(gallery.model if model is None and gallery is not None else model)
    if gallery is not None and identity_of(gallery.model) != identity_of(network):
        raise ValueError(f"The gallery was built with {gallery.model.title}, so track with that, or `rebuild` it.")
    finder = Detector(detector, network.pixel_mean.device)

    sampled = {camera: own.sampled(fps, given.get(camera)) for camera, own in footage.items()}
    portraits: dict[Track, Portrait] = {}  # of every track, in order of appearance
    for camera, own in footage.items():
        follower = Follower(network, camera)
        step = max(1 / fps, float(own.times[-1]) / max(1, len(own.times) - 1))
        frames = _with_boxes(own, sampled[camera], given.get(camera), finder)
        for number, frame, found in progress_bar(frames, len(sampled[camera]), "Tracking", show=progress):
            embeddings = embedded(network, frame, found.boxes, "rgb", camera)
            continued = follower.update(float(own.times[number - 1]), found, embeddings, step)
            _portray(portraits, continued, frame, found.boxes)

    numbers = people_of(list(portraits), network, given).tolist()
    people = {one: person + 1 for one, person in zip(portraits, numbers, strict=True) if person != DROPPED}
    tracks: dict[str, list[Track]] = {camera: [] for camera in footage}
    by_person: dict[int, list[Track]] = {}
    for one, person in people.items():
        tracks[one.camera].append(one)
        by_person.setdefault(person, []).append(one)
    boxes = {c: every_frame(own, [people[t] for t in own], footage[c].times, sampled[c]) for c, own in tracks.items()}
    return Found(
        boxes,
        sorted(visit for camera, rows in boxes.items() for visit in visits_in(camera, rows, footage[camera].times)),
        {} if gallery is None else _names(by_person, gallery),
        {person: [portraits[one] for one in own] for person, own in by_person.items()},
        tracks,
        footage,
    )


def by_camera(videos: Sources) -> dict[str, StrPath]:
    if not videos:
        raise ValueError("Give at least one video.")
    if isinstance(videos, Mapping):
        return {str(camera): source for camera, source in videos.items()}
    sources = _listed(videos)
    paths = [Path(os.path.abspath(os.path.expanduser(source))) for source in sources]
    if len(set(paths)) < len(paths):
        raise ValueError(f"{Counter(paths).most_common(1)[0][0]} is given twice.")
    # Files of one name are told apart by their folders, and failing that by their endings.
    parts = [(*path.parts[1:-1], path.name if path.is_dir() else path.stem) for path in paths]
    parts = [(*own[:-1], path.name) if parts.count(own) > 1 else own for own, path in zip(parts, paths, strict=True)]
    names = [_shortest_ending(own, parts) for own in parts]
    if len(set(names)) < len(names):
        raise ValueError(f"Two videos would both be called {Counter(names).most_common(1)[0][0]}. Rename one.")
    return dict(zip(names, sources, strict=True))


def _shortest_ending(own: tuple[str, ...], everyones: list[tuple[str, ...]]) -> str:
    for depth in range(1, len(own) + 1):
        name = "-".join(own[-depth:])
        if sum("-".join(parts[-depth:]).casefold() == name.casefold() for parts in everyones) == 1:
            break
    return name


def _files(detections: Sources | None, cameras: Mapping[str, Footage]) -> Mapping[str, StrPath]:
    if detections is None:
        return {}
    if isinstance(detections, Mapping):
        detections = {str(camera): file for camera, file in detections.items()}
        if strange := detections.keys() - cameras.keys():
            raise ValueError(f"There are detections for {min(strange)!r}, but the cameras are {', '.join(cameras)}.")
        return detections
    if len(files := _listed(detections)) != len(cameras):
        raise ValueError(f"Expected a file of detections for each of {len(cameras)} videos; got {len(files)}.")
    by_stem = {Path(file).stem: file for file in files}
    return by_stem if by_stem.keys() == cameras.keys() else dict(zip(cameras, files, strict=True))


def _listed(sources: StrPath | Sequence[StrPath]) -> list[StrPath]:
    return [sources] if isinstance(sources, str | os.PathLike) else list(sources)


def _with_boxes(
    footage: Footage, numbers: list[int], given: Mapping[int, Detections] | None, detector: Detector
) -> Iterator[tuple[int, np.ndarray, Detections]]:
    detect = Remembered(detector, footage) if given is None else lambda n, _: given.get(n, Detections.of([]))
    return ((number, frame, detect(number, frame)) for number, frame in footage.frames(numbers))


def _portray(
    portraits: dict[Track, Portrait], tracks: list[Track | None], frame: np.ndarray, boxes: np.ndarray
) -> None:
    """Keep each track's largest crop in plain view."""
    qualities = (visibility(boxes) * heights(boxes)).tolist()
    for one, crop, quality in zip(tracks, crops_in(frame, boxes, "rgb"), qualities, strict=True):
        if one is not None and (one not in portraits or quality > 1.1 * portraits[one].quality):
            (image := Image.fromarray(crop)).thumbnail(PORTRAIT)
            image.save(encoded := io.BytesIO(), "jpeg", quality=85)
            portraits[one] = Portrait(quality, one.camera, encoded.getvalue())


def _names(people: Mapping[int, list[Track]], gallery: Gallery) -> dict[int, str]:
    # Twice, as one row alone would be taken for a crop and not for a track.
    means = {person: torch.from_numpy(np.stack([one.mean for one in own] * 2)) for person, own in people.items()}
    nearest = ((gallery.search(rows, 1, track=True)[0], person) for person, rows in means.items())
    claims = sorted(
        (match.distance, person, match.name) for found, person in nearest for match in found if match.accepted
    )
    names: dict[int, str] = {}
    named: dict[str, list[Track]] = {}
    for _, person, name in claims:  # of two who were seen at once, only the nearer can be that person
        if not any(_at_once(one, other) for one in people[person] for other in named.get(name, ())):
            names[person] = name
            named.setdefault(name, []).extend(people[person])
    return names


def _at_once(first: Track, second: Track) -> bool:
    return first.camera == second.camera and first.times[0] <= second.times[-1] and second.times[0] <= first.times[-1]
