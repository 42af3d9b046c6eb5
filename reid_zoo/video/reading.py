"""Videos and folders of frames, numbered and timed."""

import configparser
import logging
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from reid_zoo.data.images import find_images, read_image
from reid_zoo.extras import optional
from reid_zoo.files import StrPath

FOLDER_RATE = 25.0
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
        # Numbered by their packets, frames keep their numbers after one that does not decode.
        with self._open() as container:
            stream = self._stream(container)
            stamps = [p.pts for p in self._packets(container, stream) if p.size and not p.is_discard]
            self.promised, unit, rate = stream.frames, stream.time_base, stream.guessed_rate or FOLDER_RATE
        if not stamps:
            raise ValueError(f"{path} holds no frames.")
        timed = None not in stamps and len(set(stamps)) == len(stamps)
        self.stamps = np.sort(stamps) if timed else None
        self.times = (
            np.arange(len(stamps)) / float(rate)
            if self.stamps is None
            else (self.stamps - self.stamps[0]) * float(unit)
        )

    def frames(self, numbers: Collection[int]) -> Iterator[tuple[int, np.ndarray]]:
        wanted, decoded, last = set(numbers), 0, 0
        with self._open() as container:
            stream = self._stream(container)
            for packet in self._packets(container, stream):
                try:
                    found = stream.decode(packet)
                except self.av.FFmpegError:
                    last += self.stamps is None
                    continue
                for frame in found:
                    timed = self.stamps is not None and frame.pts is not None
                    last = max(last + 1, int(self.stamps.searchsorted(frame.pts)) + 1 if timed else 0)  # type: ignore[union-attr]
                    decoded += 1
                    if last in wanted:
                        yield (
                            last,
                            np.ascontiguousarray(
                                np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                            ),
                        )
        if decoded < len(self.times):
            log.warning(
                "%s is damaged: %d of its %d frames do not decode.",
                self.path,
                len(self.times) - decoded,
                len(self.times),
            )
        if self.promised > len(self.times) + 1:
            log.warning(
                "%s may be cut short: its header counts %d frames, but it holds %d.",
                self.path,
                self.promised,
                len(self.times),
            )

    def _open(self) -> Any:
        try:
            # With a prefix, a name such as "rtsp:door.mp4" is still a file.
            options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
            return self.av.open(f"file:{self.path}", container_options=options, metadata_errors="ignore")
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
        self.path, self.files = folder, sorted(find_images(folder), key=_naturally)
        if len({os.path.dirname(file) for file in self.files}) > 1:
            raise ValueError(f"{folder} has frames in several folders. Give each camera's folder on its own.")
        about = configparser.ConfigParser()
        about.read(folder.parent / "seqinfo.ini", encoding="utf-8-sig")
        self.times = np.arange(len(self.files)) / (
            rate or about.getfloat("Sequence", "frameRate", fallback=FOLDER_RATE)
        )

    def frames(self, numbers: Collection[int]) -> Iterator[tuple[int, np.ndarray]]:
        for number in sorted(numbers):
            try:
                yield number, np.asarray(read_image(self.files[number - 1]))
            except ValueError as error:
                log.warning("Frame %d is lost. %s", number, error)

    def stamp(self) -> Any:
        return str(self.path.resolve()), [(os.path.basename(file), os.stat(file).st_mtime_ns) for file in self.files]


def open_footage(source: StrPath, frame_rate: float | None = None) -> Footage:
    """`frame_rate` is that of a folder; by default its sequence's, or 25."""
    if re.match(r"[a-z][a-z\d+.-]+:/", os.fspath(source), re.IGNORECASE):
        raise ValueError("Addresses are not opened. Save the video as a file, or give live frames to `Tracker`.")
    if (path := Path(source).expanduser()).is_dir():
        return FrameFolder(path, frame_rate)
    if not path.is_file():
        raise FileNotFoundError(f"There is no video or folder of frames at {source}.")
    return Video(path)


def _naturally(path: str) -> list[Any]:
    """Frame 9 before frame 10."""
    return [int(part) if number % 2 else part for number, part in enumerate(re.split(r"(\d+)", path))]
