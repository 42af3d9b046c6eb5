"""A folder of unlabelled crops, by camera."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reid_zoo.data.samples import Sample, grouped, shuffled, tracks_of
from reid_zoo.files import StrPath
from reid_zoo.io.batches import find_unreadable
from reid_zoo.io.images import find_images
from reid_zoo.storage import site_file

MAX_CROPS, MIN_CROPS_A_CAMERA, FRAMES_A_TRACK = 6000, 200, 12
MAX_CAMERAS = 200


def site_samples(folder: StrPath, skip_unreadable: bool) -> list[Sample]:
    """As many of `folder`/<camera>/[<track>/]<crops> as adaptation can use. A lone crop is a track of its own."""
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise FileNotFoundError(f"There is no folder at {folder}.")
    samples = []
    for path in find_images(root):
        camera, *below = Path(path).parts[len(root.parts) :]
        if not below:
            raise ValueError(f"{path} is in no camera's folder. Expected {root}/<camera>/[<track>/]<crops>.")
        samples.append(Sample(path, "", camera, track="/".join(below[:-1] or below)))
    cameras = grouped(samples, lambda sample: sample.camera)
    if len(cameras) > MAX_CAMERAS:
        raise ValueError(f"{root} has {len(cameras)} folders; at most {MAX_CAMERAS} cameras can be adapted to at once.")
    room = max(MIN_CROPS_A_CAMERA, MAX_CROPS // len(cameras))
    samples = [sample for seen in cameras.values() for sample in _thinned(seen, room)]
    unreadable = find_unreadable([sample.path for sample in samples]) if skip_unreadable else set()
    if len(unreadable) == len(samples):
        raise ValueError(f"None of the images in {root} can be read.")
    return [sample for sample in samples if sample.path not in unreadable]


@contextmanager
def crops_of(folder: StrPath, skip_unreadable: bool) -> Iterator[list[Sample]]:
    """Yield the `site_samples` of a folder. The thumbnails of a site become temporary files meanwhile."""
    if not site_file.is_site(root := Path(folder).expanduser()):
        yield site_samples(folder, skip_unreadable)
        return
    with tempfile.TemporaryDirectory() as scratch:
        cameras = defaultdict(list)
        for number, (camera, tracklet, jpeg) in enumerate(site_file.latest_thumbnails(root, MAX_CROPS // 2)):
            Path(path := f"{scratch}/{number}.jpg").write_bytes(jpeg)
            cameras[camera].append(Sample(path, "", camera, track=str(tracklet)))
        if not 0 < len(cameras) <= MAX_CAMERAS:
            raise ValueError(f"{root} has people in {len(cameras)} cameras; from 1 to {MAX_CAMERAS} can be adapted to.")
        room = max(MIN_CROPS_A_CAMERA, MAX_CROPS // len(cameras))
        yield [sample for seen in cameras.values() for sample in _thinned(seen, room)]


def _thinned(samples: list[Sample], room: int) -> list[Sample]:
    """More tracks tell more than more frames of each."""
    tracks = {str(track[0].track): track for track in tracks_of(samples)}
    chosen = [tracks[name] for name in sorted(shuffled(tracks, "adapt")[:room])]
    frames = min(FRAMES_A_TRACK, room // len(chosen))
    return [sample for track in chosen for sample in track[:: -(-len(track) // frames)]]
