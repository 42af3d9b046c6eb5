"""Opening a video file or a folder of frames."""

import configparser
import logging
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from reid_zoo.files import StrPath
from reid_zoo.io.frames import Footage, Frame
from reid_zoo.io.images import find_images, read_image
from reid_zoo.io.videos import USUAL_RATE, Video

ADDRESS = re.compile(r"[a-z][a-z\d+.-]+:/", re.IGNORECASE)

log = logging.getLogger(__name__)


def open_footage(source: StrPath, frame_rate: float | None = None) -> Footage:
    """`frame_rate` is that of a folder; by default its sequence's, or 25."""
    if ADDRESS.match(os.fspath(source)):
        raise ValueError("Addresses are not opened. Save the video as a file, or follow it live with `reid-zoo watch`.")
    if (path := Path(source).expanduser()).is_dir():
        return FrameFolder(path, frame_rate)
    if not path.is_file():
        raise FileNotFoundError(f"There is no video or folder of frames at {source}.")
    return Video(path)


class FrameFolder(Footage):
    def __init__(self, path: Path, rate: float | None) -> None:
        folder = path / "img1" if (path / "img1").is_dir() else path  # a MOTChallenge sequence
        self.path, files = folder, sorted(find_images(folder), key=_naturally)
        if len({os.path.dirname(file) for file in files}) > 1:
            raise ValueError(f"{folder} has frames in several folders. Give each camera's folder on its own.")
        self.files = dict(zip(_frame_numbers(files), files, strict=True))
        if missing := max(self.files) - len(files):
            log.warning("%s lacks %d frames. The others keep their numbers.", folder, missing)
        about = configparser.ConfigParser()
        about.read(folder.parent / "seqinfo.ini", encoding="utf-8-sig")
        self.times = np.arange(max(self.files)) / (rate or about.getfloat("Sequence", "frameRate", fallback=USUAL_RATE))

    def frames(self, numbers: Collection[int] | None = None) -> Iterator[Frame]:
        for number in sorted(self.files if numbers is None else self.files.keys() & set(numbers)):
            try:
                yield Frame(number, float(self.times[number - 1]), np.array(read_image(self.files[number])))
            except ValueError as error:
                log.warning("Frame %d is lost. %s", number, error)

    def stamp(self) -> Any:
        return str(self.path.resolve()), [
            (os.path.basename(file), os.stat(file).st_mtime_ns) for file in self.files.values()
        ]


def _frame_numbers(files: list[str]) -> list[int]:
    """From 1. Where the names count up one by one, a missing file leaves a gap."""
    counts = np.array([float((re.findall(r"\d+", Path(file).stem) or ["nan"])[-1]) for file in files])
    steps = np.diff(counts)
    counting = len(steps) and steps.min() >= 1 and np.median(steps) == 1 and steps.sum() < 1.5 * len(steps)
    return list(map(int, counts - counts[0] + 1 if counting else range(1, len(files) + 1)))


def _naturally(path: str) -> list[Any]:
    """Frame 9 before frame 10."""
    return [int(part) if number % 2 else part for number, part in enumerate(re.split(r"(\d+)", path))]
