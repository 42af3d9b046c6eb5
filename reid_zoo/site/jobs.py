"""Turning videos into tracklets, here or through an executor."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from reid_zoo.files import packaged
from reid_zoo.io.footage import open_footage
from reid_zoo.io.frames import Footage
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.site.models import shipped_folder
from reid_zoo.site.sources import Source
from reid_zoo.tracking.detectors import DetectorLike, PersonDetector
from reid_zoo.tracking.recording import Recording, boxes_in, recording_of
from reid_zoo.zoo.loading import load_reid


@dataclass(frozen=True)
class Settings:
    """What `Site.add` says of them."""

    model: Any  # or, on its way to another machine, the name and precision of a shipped one
    detector: DetectorLike | None = None
    fps: float = 5
    frame_rate: float | None = None
    min_score: float | None = None
    progress: bool = False


def recordings_of(
    footage: Sequence[tuple[Source, Footage]], settings: Settings, executor: Executor | None
) -> list[Recording]:
    """Every file of detections is read first, so that a mistake in the last does not wait for the first videos."""
    given = [None if s.detections is None else boxes_in(s.detections, own, settings.min_score) for s, own in footage]
    if executor is None:
        detecting = _detecting(settings, settings.model) if None in given else None
        return [
            _recording(s.camera, own, settings, boxes or detecting)
            for (s, own), boxes in zip(footage, given, strict=True)
        ]
    folder = shipped_folder(settings.model)
    sent = replace(
        settings, model=(folder.name, settings.model.precision) if folder else settings.model, progress=False
    )
    paths = (os.path.abspath(own.path) for _, own in footage)
    jobs = [
        executor.submit(_elsewhere, s.camera, path, sent, boxes)
        for (s, _), path, boxes in zip(footage, paths, given, strict=True)
    ]
    try:
        return [job.result() for job in jobs]
    finally:
        for job in jobs:
            job.cancel()


def _elsewhere(camera: str, path: str, settings: Settings, boxes: Any) -> Recording:
    model = settings.model if isinstance(settings.model, ReIDModel) else _shipped(*settings.model)
    footage = open_footage(path, settings.frame_rate)
    return _recording(camera, footage, replace(settings, model=model), boxes or _detecting(settings, model))


def _recording(camera: str, footage: Footage, settings: Settings, boxes: Any) -> Recording:
    boxes, low = (boxes, 0) if isinstance(boxes, PersonDetector) else boxes
    recording = recording_of(footage, camera, settings.model, boxes, settings.fps, settings.progress)
    recording.dropped["scored too low"] += low
    return recording


def _detecting(settings: Settings, model: ReIDModel) -> PersonDetector:
    return PersonDetector(settings.detector, model.pixel_mean.device, settings.min_score)


@lru_cache(1)
def _shipped(name: str, precision: Any) -> ReIDModel:
    return load_reid(packaged("checkpoints") / name, precision="auto" if precision.itemsize == 1 else precision)
