"""Live frames from an RTSP or HTTP camera, or a webcam."""

import logging
import re
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator
from typing import Any

from reid_zoo.extras import optional
from reid_zoo.io.frames import Frame
from reid_zoo.io.videos import VideoFrame, open_container

ADDRESS = re.compile(r"(rtsps?|https?)://\S", re.IGNORECASE)
OPTIONS = {
    "protocol_whitelist": "rtsp,rtsps,rtp,tcp,tls,http,https",
    "format_whitelist": "rtsp,mpjpeg,mjpeg,mpegts,flv,mov,matroska,h264,hevc",  # no playlists, which name other hosts
    "rtsp_transport": "tcp",
    "max_redirects": "0",
    "tls_verify": "1",
}
WEBCAMS = {"linux": ("v4l2", "/dev/video{}"), "darwin": ("avfoundation", "{}")}
TIMEOUT, RETRIES = 5.0, (0.5, 8.0)  # seconds: of silence, and between the first and the later attempts to connect
BACKLOG = 2.0  # seconds of frames that may wait, beyond which the oldest are dropped
DRIFT = 3.0  # seconds by which a camera's timestamps may stray from our clock

log = logging.getLogger(__name__)


def is_live(source: str) -> bool:
    return source.isdecimal() or bool(ADDRESS.match(source))


def host_of(source: str) -> str:
    """A name for the camera, which leaves out what may hold a password: the login, the path and the query."""
    if source.isdecimal():
        return f"webcam-{source}"
    return re.sub(r"[^\w.-]", "-", re.split(r"[/?#]", source.partition("://")[2].rpartition("@")[2])[0])


class Stream:
    """A thread decodes it, and keeps about `fps` frames a second. Their times are seconds since 1970."""

    def __init__(self, source: str, camera: str, fps: float, arrived: threading.Event) -> None:
        if not is_live(source) or (source.isdecimal() and sys.platform not in WEBCAMS):
            raise ValueError(
                f"{camera}: expected an rtsp:// or http:// address, or on Linux and macOS a webcam's number."
            )
        self._source, self.camera, self.fps, self._arrived = source, camera, fps, arrived
        self._av, self._stopped, self._latest = optional("av", "video"), threading.Event(), 0.0
        self._waiting: deque[Frame] = deque(maxlen=max(1, round(BACKLOG * fps)))
        self._thread = threading.Thread(target=self._read, daemon=True)

    def __enter__(self) -> Stream:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join(2 * TIMEOUT)

    def take(self) -> list[Frame]:
        """The frames that are waiting. They have no numbers yet."""
        return [self._waiting.popleft() for _ in range(len(self._waiting))]

    def _read(self) -> None:
        pause, complained = RETRIES[0], False
        while not self._stopped.is_set():
            cause = "it has ended"
            try:
                with self._open() as container:
                    for frame in self._sampled(container):
                        if complained:
                            log.warning("%s is back.", self.camera)
                        pause, complained = RETRIES[0], False
                        self._waiting.append(frame)
                        self._arrived.set()
            except (self._av.FFmpegError, OSError, IndexError) as error:  # whose whole text would give the address away
                cause = getattr(error, "strerror", None) or "it has no video"
            if not complained and not self._stopped.is_set():
                log.warning("%s cannot be read: %s. Trying again.", self.camera, cause)
            self._stopped.wait(pause)
            pause, complained = min(2 * pause, RETRIES[1]), True

    def _open(self) -> Any:
        if self._source.isdecimal():
            kind, device = WEBCAMS[sys.platform]
            return self._av.open(device.format(self._source), format=kind, timeout=TIMEOUT)
        warnings.filterwarnings("ignore", "The demuxer did not use these options")  # each protocol takes only some
        return open_container(self._source, OPTIONS, TIMEOUT)

    def _sampled(self, container: Any) -> Iterator[Frame]:
        origin = 0.0  # our time at the stream's zero
        for packet in container.demux(video=0):
            try:
                frames = packet.decode()
            except self._av.InvalidDataError:  # as before the first key frame
                continue
            for decoded in frames:
                now, own = time.time(), decoded.time or 0
                if abs(origin + own - now) > DRIFT or container.format.name in (
                    "mpjpeg",
                    "mjpeg",
                ):  # these have no clock
                    origin = now - own
                if self._stopped.wait(max(0, origin + own - now - BACKLOG / 2)):  # a file comes faster than it plays
                    return
                if int((origin + own) * self.fps) > int(self._latest * self.fps) or self._latest - now > DRIFT:
                    self._latest = origin + own
                    yield VideoFrame(0, self._latest, decoded)
