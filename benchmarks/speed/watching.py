"""Whether `watch` keeps up with Terrace's two cameras, which are served at their true speed on the loopback address.

python -m benchmarks.speed.watching [SECONDS]

It counts the frames that the site holds against the five a second that were due, and the processor time of the command.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av

import reid_zoo

VIDEOS = Path(os.environ["REID_ZOO_DATA"], "terrace")
FPS, CROWDED = 5, 40  # and the second from which several people are in view


class Camera(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        with (
            contextlib.suppress(OSError, av.FFmpegError),
            av.open(VIDEOS / f"terrace1-c{self.path[1:]}.mp4") as video,
            av.open(self.wfile, "w", "mpegts") as sent,
        ):
            stream, began = sent.add_stream_from_template(video.streams.video[0]), None
            video.seek(CROWDED * av.time_base)
            for packet in (packet for packet in video.demux(video=0) if packet.size):
                began = began or time.monotonic() - packet.dts * packet.time_base
                time.sleep(max(0, began + packet.dts * packet.time_base - time.monotonic()))
                packet.stream = stream
                sent.mux(packet)

    def log_message(self, *_):
        pass


def main(seconds="60"):
    with tempfile.TemporaryDirectory() as folder, ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        sources = [f"c{n}=http://127.0.0.1:{server.server_port}/{n}" for n in range(2)]
        command = subprocess.Popen([sys.executable, "-m", "reid_zoo", "watch", *sources, "-o", folder])
        time.sleep(float(seconds))
        command.terminate()
        usage = os.wait4(command.pid, 0)[2]
        with reid_zoo.Site(folder).database.transaction() as store:
            for number, camera in store.rows("SELECT id, camera FROM recordings"):
                times = store.timing(number)[0]
                print(f"{camera} | {len(times)} of {FPS * times[-1] + 1:.0f} frames in {times[-1]:.0f} s")
        print(f"{(usage.ru_utime + usage.ru_stime) / float(seconds):.2f} cores, loading included")
        server.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
