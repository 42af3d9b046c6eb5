"""`reid-zoo track`."""

import sys
from pathlib import Path

from reid_zoo.cli.arguments import model_and_gallery
from reid_zoo.video import tracking
from reid_zoo.video.folder import PAGE, require_free_folder


def track(
    videos: list[str],
    output: str,
    overwrite: bool,
    detections: list[str] | None,
    detector: str | None,
    fps: float,
    frame_rate: float | None,
    gallery: str | None,
    save_crops: bool,
    save_videos: bool,
    model: str | None,
    device: str | None,
    precision: str,
) -> None:
    if detections and detector:
        raise ValueError("Give either --detections or a --detector.")
    cameras = tracking.by_camera(videos)
    require_free_folder(Path(output).expanduser(), cameras, crops=save_crops, videos=save_videos, overwrite=overwrite)
    network, known = model_and_gallery(model, gallery, device, precision)
    found = tracking.track(
        videos,
        detections,
        network,
        detector=detector or tracking.DEFAULT_DETECTOR,
        fps=fps,
        frame_rate=frame_rate,
        gallery=known,
        progress=True,
    )
    folder = found.save(output, crops=save_crops, videos=save_videos, overwrite=overwrite)
    print(f"Found {len(found.portraits)} people in {len(found.visits)} visits. Open {folder / PAGE}", file=sys.stderr)
