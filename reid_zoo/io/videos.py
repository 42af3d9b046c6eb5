"""Video files, with their frames numbered and timed as a player shows them."""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from reid_zoo.extras import optional
from reid_zoo.io.frames import Footage, Frame

USUAL_RATE = 25.0
STEADY = 0.9  # the share of equal steps from which frames count as evenly spaced
# Containers that hold their own pictures. Playlists, which name other files and hosts, are not among them.
CONTAINERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,h264,hevc,m4v,mpegvideo,mjpeg,gif,yuv4mpegpipe,dhav,mxf,nut,ivf,dv"
)
SUFFIX = re.compile(r"\.(mp4|m4v|mov|mkv|webm|avi|m?2?ts|mpe?g|flv|wmv|asf|ogv|h?26[45]|hevc|dav|mxf|3gp|mjpeg|y4m)")
LUMA_FIRST = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "gray")

log = logging.getLogger(__name__)


class VideoFrame(Frame):
    """A frame of PyAV, turned and mirrored as its tag says."""

    def __init__(self, number: int, time: float, decoded: Any) -> None:
        tag = decoded.side_data.get("DISPLAYMATRIX")
        self.decoded = decoded
        self.matrix = matrix = np.eye(2) if tag is None else np.frombuffer(tag, np.int32, 6).reshape(2, 3).copy()

        def pixels() -> np.ndarray:
            # On one thread, as the converter's own would hang in a forked process.
            return np.ascontiguousarray(_shown(decoded.to_ndarray(format="rgb24", threads=1), matrix))

        super().__init__(number, time, pixels)

    def aspect(self, stored: float) -> float:
        return 1 / stored if abs(self.matrix[0, 1]) > abs(self.matrix[0, 0]) else stored

    def brightness(self) -> np.ndarray:
        if self.decoded.format.name not in LUMA_FIRST or (plane := self.decoded.planes[0]).line_size < 0:
            return super().brightness()
        return _shown(np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width], self.matrix)


class Video(Footage):
    def __init__(self, path: Path) -> None:
        self.path, self.av = path, optional("av", "video")
        with self._open() as container, self._complaints() as complaints:
            stream = self._stream(container)
            packets = [(p.pts, p.dts, p.pos) for p in self._packets(container, stream) if p.size and not p.is_discard]
            index = [(entry.pos, entry.timestamp) for entry in stream.index_entries]
            promised, unit, rate = stream.frames, float(stream.time_base), float(stream.guessed_rate or USUAL_RATE)
            is_avi, self.pixel_aspect = container.format.name == "avi", float(stream.sample_aspect_ratio or 1)
        if not packets:
            raise ValueError(f"{path} holds no frames.")
        shown, decoded, places = zip(*packets, strict=True)
        self.ranks: np.ndarray | None = None  # of each packet, in the order of showing; or else the decoder's counts
        if is_avi and len(index) >= len(packets):  # it has no timestamps, but its index says where each frame lay
            listed, ticks = np.array(index).T
            self.numbers, self.times = np.searchsorted(listed, places, "right").clip(1), (ticks - ticks[0]) * unit
            promised -= ticks[-1] + 1 - len(ticks)  # the header also counts the frames that the recorder skipped
        else:
            found = np.arange(len(packets)) / rate
            if not is_avi and None not in shown and np.count_nonzero(np.diff(shown)) >= len(shown) // 2:
                stamps = _going_on(shown, decoded)
                self.ranks, found = stamps.argsort(kind="stable").argsort(), (np.sort(stamps) - stamps.min()) * unit
            self.numbers = self._numbered(found, damaged=bool(complaints))
            self.times = np.interp(np.arange(1, self.numbers[-1] + 1), self.numbers, found)
        if promised > len(self.times) + 1:
            log.warning("%s may be cut short: its header counts %d frames, not %d.", path, promised, len(self.times))
        elif complaints:
            log.warning("%s is damaged or cut short. %.1f seconds of it can be read.", path, self.times[-1])

    def frames(self, numbers: Collection[int] | None = None) -> Iterator[Frame]:
        wanted, read = set(range(1, len(self.times) + 1) if numbers is None else numbers), 0
        for number, frame in self._decoded(wanted):
            if number in wanted:
                read += 1
                yield VideoFrame(number, float(self.times[number - 1]), frame)
        if lost := len(wanted) - read:
            asked = (
                f"its {len(wanted)} frames" if len(wanted) == len(self.times) else f"{len(wanted)} frames to look at"
            )
            log.warning("%s is damaged: %d of %s are lost.", self.path, lost, asked)

    def _decoded(self, wanted: Collection[int]) -> Iterator[tuple[int, Any]]:
        """Frames go by their packets, so they keep their numbers after one that does not decode."""
        place, ranks = -1, iter(() if self.ranks is None else self.ranks.tolist())
        with self._open() as container:
            stream = self._stream(container)
            for packet in self._packets(container, stream):
                if self.ranks is not None and packet.size and not packet.is_discard:
                    packet.pts = rank = next(ranks, len(self.ranks) - 1)
                    # A frame that nobody wants and that no other is predicted from need not be decoded.
                    stream.codec_context.skip_frame = "DEFAULT" if self.numbers[rank] in wanted else "NONREF"
                try:
                    frames = stream.decode(packet)
                except self.av.FFmpegError:
                    frames, place = [], place + (self.ranks is None)
                for frame in frames:
                    place = max(place + 1, 0 if self.ranks is None else frame.pts or 0)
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
        try:
            # With a prefix, a name such as "rtsp:door.mp4" is still a file. FFmpeg would take a clock that was set back
            # for one that has overflowed.
            options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file", "correct_ts_overflow": "0"}
            return open_container(f"file:{self.path}", options)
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


def is_video(path: Path) -> bool:
    """Whether it is a file whose name ends like a video's."""
    return path.is_file() and bool(SUFFIX.fullmatch(path.suffix.lower()))


def open_container(address: str, options: dict[str, str], timeout: float | None = None) -> Any:
    av = optional("av", "video")
    # PyAV 18 refuses metadata that is not UTF-8 unless told otherwise. Later versions need and take no such option.
    lenient = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
    return av.open(address, container_options=options, timeout=timeout, **lenient)


def _going_on(shown: Sequence[int], decoded: Sequence[int | None]) -> np.ndarray:
    """The packets' timestamps, where a clock that was set back goes on by its usual step instead."""
    clock = np.array(decoded, np.float64)
    steps = np.diff(clock, prepend=clock[0])
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else 0
    return np.array(shown) + np.where(steps < 0, usual - steps, 0).cumsum()


def _shown(pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """A view, by the nearest quarter turn and mirroring to a display matrix."""
    (a, b), (c, d) = matrix[:2, :2].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
