"""`reid-zoo track` and `reid-zoo watch`."""

import json
import os
import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path

from reid_zoo.cli.arguments import model_and_gallery, site_at
from reid_zoo.extras import optional
from reid_zoo.io.footage import ADDRESS
from reid_zoo.io.streams import host_of, is_live
from reid_zoo.site import watching
from reid_zoo.site.folder import PAGE, require_free_folder
from reid_zoo.site.jobs import Settings
from reid_zoo.site.sources import camera_names, paired
from reid_zoo.storage.site_file import is_site
from reid_zoo.tracking.detectors import PersonDetector


def track(
    videos: list[str],
    output: str,
    overwrite: bool,
    append: bool,
    start: list[str] | None,
    detections: list[str] | None,
    detector: str | None,
    min_score: float | None,
    fps: float,
    frame_rate: float | None,
    gallery: str | None,
    save_crops: bool,
    save_videos: bool,
    scheduler: str | None,
    model: str | None,
    device: str | None,
    precision: str,
) -> None:
    if (detections and detector) or (append and overwrite):
        raise ValueError(
            f"Give either {'--append or --overwrite' if append and overwrite else '--detections or a --detector'}."
        )
    words = [_named(word) for word in videos]
    by_file = iter(camera_names([video for camera, video in words if camera is None]))
    sources = paired([(camera or next(by_file), video) for camera, video in words], detections, start)
    folder, cameras = Path(output).expanduser(), {source.camera for source in sources}
    if not (append or overwrite) and is_site(folder):
        raise FileExistsError(f"{folder} already exists. Pass --append to add to it, or --overwrite to replace it.")
    if not (adds := append and is_site(folder)):
        require_free_folder(folder, cameras, crops=save_crops, videos=save_videos, overwrite=overwrite)
    network, known = model_and_gallery(model, gallery, device, precision) if model or gallery else (None, None)
    site = site_at(folder if adds else None, network, device, precision)
    with _cluster(scheduler) as executor:
        site.add_sources(sources, Settings(site.model, detector, fps, frame_rate, min_score, True), executor, known)
    if not adds or save_crops or save_videos:
        site.save(folder, crops=save_crops, videos=save_videos, overwrite=overwrite)
    print(f"Found {len(site.people)} people in {len(site.visits)} visits. Open {folder / PAGE}", file=sys.stderr)


def watch(
    sources: list[str],
    output: str,
    keep_days: float | None,
    detector: str | None,
    min_score: float | None,
    fps: float,
    model: str | None,
    device: str | None,
    precision: str,
) -> None:
    named = [(camera or host_of(source), source) for camera, source in map(_named, sources)]
    for place, (_, source) in enumerate(named, 1):
        if not is_live(source):
            raise ValueError(
                f"Source {place} is no rtsp:// or http:// address, nor a webcam's number. Files go to `track`."
            )
    if len(dict(named)) < len(named):
        camera = Counter(camera for camera, _ in named).most_common(1)[0][0]
        raise ValueError(f"Two sources would both be called {camera}. Name them, as door=rtsp://...")
    site, stop = site_at(output, model, device, precision), threading.Event()
    detecting = PersonDetector(detector, site.model.pixel_mean.device, min_score)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    print(f"Watching {', '.join(dict(named))} into {site}. Ctrl-C stops.", file=sys.stderr)
    watching.watch(site, dict(named), _announce, stop, detecting, fps, keep_days)


def _announce(arrival: watching.Arrival) -> None:
    print(json.dumps(arrival._asdict() | {"time": arrival.time.isoformat(timespec="milliseconds")}), flush=True)


def _named(word: str) -> tuple[str | None, str]:
    """Camera and source of CAMERA=SOURCE. A file or an address may have a = of its own."""
    camera, mark, source = word.partition("=")
    plain = not (camera and mark) or ADDRESS.match(word) or "/" in camera or os.path.lexists(os.path.expanduser(word))
    return (None, word) if plain else (camera, source)


@contextmanager
def _cluster(scheduler: str | None) -> Iterator[Executor | None]:
    if scheduler is None:
        yield None
        return
    with optional("distributed", "cluster").Client(scheduler, set_as_default=False) as client:
        yield client.get_executor(pure=False)
