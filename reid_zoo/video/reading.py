"""Videos and folders of frames, numbered and timed."""

import configparser
import logging
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from reid_zoo.extras import optional
from reid_zoo.files import StrPath
from reid_zoo.io.images import find_images, read_image

FOLDER_RATE = 25.0
STEADY = 0.9  # the share of equal steps from which frames count as evenly spaced
# Containers that hold their own pictures. Playlists, which name other files and hosts, are not among them.
CONTAINERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,h264,hevc,m4v,mpegvideo,mjpeg,gif,yuv4mpegpipe,dhav,mxf,nut,ivf,dv"
)

log = logging.getLogger(__name__)


class Footage:
    """One camera's frames. Frame n, counted from 1, is at `times[n - 1]` seconds after the first."""

    path: Path
    times: np.ndarray

    def frames(self, numbers: Collection[int]) -> Iterator[tuple[int, np.ndarray]]:
        """Each of these that can be read, in order, as upright RGB (H, W, 3)."""
        raise NotImplementedError

    def stamp(self) -> Any:
        """It changes when the pictures do."""
        status = self.path.stat()
        return str(self.path.resolve()), status.st_size, status.st_mtime_ns, len(self.times)

    def sampled(self, rate: float, among: Collection[int] | None = None) -> list[int]:
        """The numbers of about `rate` frames a second, if possible from `among`."""
        numbers = np.arange(1, len(self.times) + 1)
        slots = np.floor(self.times * rate + 0.02)  # timestamps are rounded, so a frame may come a little early
        order = np.lexsort((numbers, ~np.isin(numbers, numbers if among is None else list(among)), slots))
        return sorted(numbers[order[np.unique(slots[order], return_index=True)[1]]].tolist())


class Video(Footage):
    def __init__(self, path: Path) -> None:
        self.path, self.av = path, optional("av", "video")
        with self._open() as container, self._complaints() as complaints:
            stream = self._stream(container)
            packets = [(p.pts, p.pos) for p in self._packets(container, stream) if p.size and not p.is_discard]
            listed = [entry.pos for entry in stream.index_entries] if stream.frames > len(packets) else []
            promised, unit, rate = stream.frames, float(stream.time_base), float(stream.guessed_rate or FOLDER_RATE)
            indexed = container.format.name == "avi" and len(listed) == promised > 0
        if not packets:
            raise ValueError(f"{path} holds no frames.")
        stamps = [stamp for stamp, _ in packets]
        self.stamps = np.sort(stamps) if None not in stamps and len(set(stamps)) == len(stamps) else None
        found = np.arange(len(packets)) / rate if self.stamps is None else (self.stamps - self.stamps[0]) * unit
        if indexed:  # AVI has no timestamps, but its index says where each frame lay
            self.numbers = np.searchsorted(listed, [place for _, place in packets], "right")
            found = (self.numbers - 1) / rate
        else:
            self.numbers = self._numbered(found, damaged=bool(complaints))
        self.times = np.interp(np.arange(1, self.numbers[-1] + 1), self.numbers, found)
        if promised > len(self.times) + 1:
            log.warning("%s may be cut short: its header counts %d frames, not %d.", path, promised, len(self.times))
        elif complaints:
            log.warning("%s is damaged or cut short. %.1f seconds of it can be read.", path, self.times[-1])

    def frames(self, numbers: Collection[int]) -> Iterator[tuple[int, np.ndarray]]:
        wanted, decoded = set(numbers), 0
        for number, frame in self._decoded():
            decoded += 1
            if number in wanted:
                yield (
                    number,
                    np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))),
                )
        if lost := len(self.times) - decoded:
            log.warning("%s is damaged: %d of its %d frames are lost.", self.path, lost, len(self.times))

    def _decoded(self) -> Iterator[tuple[int, Any]]:
        """Frames go by their packets, so they keep their numbers after one that does not decode."""
        place = -1
        with self._open() as container:
            stream = self._stream(container)
            for packet in self._packets(container, stream):
                try:
                    frames = stream.decode(packet)
                except self.av.FFmpegError:
                    frames, place = [], place + (self.stamps is None)
                for frame in frames:
                    timed = self.stamps is not None and frame.pts is not None
                    place = max(place + 1, int(np.searchsorted(self.stamps, frame.pts)) if timed else 0)  # type: ignore[arg-type]
                    if place < len(self.numbers):
                        yield int(self.numbers[place]), frame

    def _numbered(self, times: np.ndarray, damaged: bool) -> np.ndarray:
        """In a damaged file with a steady rate, a gap stands for lost frames. Elsewhere, the camera paused."""
        steps = np.diff(times)
        slots = np.round(steps / np.median(steps)).astype(int) if len(steps) else np.empty(0, int)
        if len(slots) and slots.max() > 1 and np.mean(slots == 1) > STEADY:
            if damaged and slots.sum() < 2 * len(slots):
                return np.concatenate([[1], 1 + slots.clip(1).cumsum()])
            gap = steps.argmax()
            log.warning(
                "%s has no frames for %.2f s after %.2f s. They are not counted.", self.path, steps[gap], times[gap]
            )
        return np.arange(1, len(times) + 1)

    @contextmanager
    def _complaints(self) -> Iterator[list[Any]]:
        """FFmpeg skips damaged parts of a container, and says so only in its log."""
        level = self.av.logging.get_level()
        self.av.logging.set_level(self.av.logging.WARNING)
        self.av.logging.set_skip_repeated(False)
        try:
            with self.av.logging.Capture() as messages:
                yield messages
        finally:
            self.av.logging.set_level(level)

    def _open(self) -> Any:
        options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
        # PyAV 18 refuses metadata that is not UTF-8 unless told otherwise. Later versions need and take no such option.
        lenient = {"metadata_errors": "ignore"} if self.av.__version__.startswith("18.") else {}
        try:
            # With a prefix, a name such as "rtsp:door.mp4" is still a file.
            return self.av.open(f"file:{self.path}", container_options=options, **lenient)
        except self.av.FFmpegError as error:
            raise ValueError(f"{self.path} is not a video file, or it is damaged. Playlists are not opened.") from error

    def _stream(self, container: Any) -> Any:
        if (stream := container.streams.best("video")) is None:
            raise ValueError(f"{self.path} has no video stream.")
        return stream

    def _packets(self, container: Any, stream: Any) -> Iterator[Any]:
        try:
            yield from container.demux(stream)
        except self.av.FFmpegError as error:
            log.warning("The end of %s cannot be read: %s", self.path, error.strerror)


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
        self.times = np.arange(max(self.files)) / (
            rate or about.getfloat("Sequence", "frameRate", fallback=FOLDER_RATE)
        )

    def frames(self, numbers: Collection[int]) -> Iterator[tuple[int, np.ndarray]]:
        for number in sorted(self.files.keys() & set(numbers)):
            try:
                yield number, np.asarray(read_image(self.files[number]))
            except ValueError as error:
                log.warning("Frame %d is lost. %s", number, error)

    def stamp(self) -> Any:
        return str(self.path.resolve()), [
            (os.path.basename(file), os.stat(file).st_mtime_ns) for file in self.files.values()
        ]


def open_footage(source: StrPath, frame_rate: float | None = None) -> Footage:
    """`frame_rate` is that of a folder; by default its sequence's, or 25."""
    if re.match(r"[a-z][a-z\d+.-]+:/", os.fspath(source), re.IGNORECASE):
        raise ValueError("Addresses are not opened. Save the video as a file, or give live frames to `Tracker`.")
    if (path := Path(source).expanduser()).is_dir():
        return FrameFolder(path, frame_rate)
    if not path.is_file():
        raise FileNotFoundError(f"There is no video or folder of frames at {source}.")
    return Video(path)


def _frame_numbers(files: list[str]) -> list[int]:
    """From 1. Where the names count up one by one, a missing file leaves a gap."""
    counts = np.array([float((re.findall(r"\d+", Path(file).stem) or ["nan"])[-1]) for file in files])
    steps = np.diff(counts)
    counting = len(steps) and steps.min() >= 1 and np.median(steps) == 1 and steps.sum() < 1.5 * len(steps)
    return list(map(int, counts - counts[0] + 1 if counting else range(1, len(files) + 1)))


def _naturally(path: str) -> list[Any]:
    """Frame 9 before frame 10."""
    return [int(part) if number % 2 else part for number, part in enumerate(re.split(r"(\d+)", path))]
