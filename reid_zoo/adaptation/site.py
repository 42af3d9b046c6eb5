"""A folder of unlabelled crops, by camera."""

from pathlib import Path

from reid_zoo.data.samples import Sample, grouped, shuffled, tracks_of
from reid_zoo.files import StrPath
from reid_zoo.io.images import find_images, find_unreadable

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


def _thinned(samples: list[Sample], room: int) -> list[Sample]:
    """More tracks tell more than more frames of each."""
    tracks = {str(track[0].track): track for track in tracks_of(samples)}
    chosen = [tracks[name] for name in sorted(shuffled(tracks, "adapt")[:room])]
    frames = min(FRAMES_A_TRACK, room // len(chosen))
    return [sample for track in chosen for sample in track[:: -(-len(track) // frames)]]
