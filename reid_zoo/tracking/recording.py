"""One recording's tracklets. Recordings are independent of each other until their tracklets are linked."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from reid_zoo.files import StrPath
from reid_zoo.io.detections import Detections
from reid_zoo.io.frames import Footage
from reid_zoo.io.mot import read_detections
from reid_zoo.matching.tracklet import Tracklet
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.progress import progress_bar
from reid_zoo.tracking.detectors import PersonDetector
from reid_zoo.tracking.loop import TrackingLoop, in_batches

BRIEF = 3.0  # seconds; a detector's find that lasts less and never moves is furniture
CORNER = 0.7  # of a frame's sides, within which the boxes of a smaller copy lie

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Recording:
    """The tracklets of a video or of a stretch of a stream, with times from its first frame."""

    camera: str
    times: np.ndarray  # of all its frames
    sampled: Sequence[int]  # the frames that were looked at
    tracklets: list[Tracklet]
    given: bool = False  # whether the boxes are the user's own
    dropped: Counter[str] = field(default_factory=Counter)  # boxes, by the reason
    embedded: int = 0


def boxes_in(file: StrPath, footage: Footage, min_score: float | None) -> tuple[dict[int, Detections], int]:
    """A user's detections for this footage, and how many scored too low."""
    first = next(iter(footage.frames()), None)
    return read_detections(file, len(footage.times), (1, 1) if first is None else first.pixels.shape[:2], min_score)


def recording_of(
    footage: Footage,
    camera: str,
    model: ReIDModel,
    boxes: PersonDetector | Mapping[int, Detections],
    fps: float,
    progress: bool = False,
) -> Recording:
    given = None if isinstance(boxes, PersonDetector) else boxes
    detect = boxes.for_camera(footage.stamp()) if isinstance(boxes, PersonDetector) else None
    recording = Recording(camera, footage.times, footage.sampled(fps, given), [], given is not None)
    looked_at = footage.times[np.array(recording.sampled) - 1]
    step = float(np.median(np.diff(looked_at))) if len(looked_at) > 1 else 1 / fps
    loop, tracklets, size = TrackingLoop(model, camera), dict[Tracklet | None, None](), tuple[int, ...]()
    frames = progress_bar(footage.frames(recording.sampled), len(recording.sampled), "Tracking", show=progress)
    for batch in in_batches(frames):
        found = detect(batch) if detect else [(given or {}).get(frame.number, Detections.of()) for frame in batch]
        for done in loop.update(batch, found, step, boxes.sure_score if isinstance(boxes, PersonDetector) else -np.inf):
            tracklets |= dict.fromkeys(done.tracklets)
            recording.embedded += done.embedded
            recording.dropped["lie outside the frame or double another"] += done.tracklets.count(None)
        size = batch[0].brightness().shape
    every = [one for one in tracklets if one is not None]
    if given:
        _require_people(every, size, footage)
    recording.tracklets = [one for one in every if not one.is_background]
    recording.dropped["show nobody"] += sum(len(one.boxes) for one in every if one.is_background)
    return recording


def rejection_reason(group: Sequence[Tracklet], given: bool) -> str | None:
    """Why these linked tracklets are no person, if they are none. Boxes that the user has `given` need not move."""
    if not any(one.is_confirmed for one in group):
        return "were in plain view too briefly"
    if not given and not any(one.moved for one in group) and sum(one.seconds for one in group) < BRIEF:
        return "were brief and never moved"
    return None


def _require_people(tracklets: Sequence[Tracklet], size: Sequence[int], footage: Footage) -> None:
    if 2 * sum(one.nobody for one in tracklets) <= sum(one.weight for one in tracklets):
        return
    right, bottom = np.concatenate([one.boxes for one in tracklets])[:, 2:].max(axis=0)
    if right < CORNER * size[1] and bottom < CORNER * size[0]:
        raise ValueError(
            f"Most boxes for {footage.path} show nobody, and they reach only to {right:.0f} x {bottom:.0f} in frames "
            f"of {size[1]} x {size[0]}. They seem to be for a smaller copy of the video: scale them, or track that."
        )
    log.warning("Most boxes for %s seem to show nobody. Are they for another video?", footage.path)
