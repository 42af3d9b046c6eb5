"""Live streams, from servers that the tests start on the loopback address."""

import csv
import io
import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

import av
import numpy as np
import pytest
from footage import boxed
from PIL import Image

import reid_zoo
from reid_zoo.data.scene import SIZE, Walk, scene
from reid_zoo.io.frames import Frame
from reid_zoo.io.streams import Stream
from reid_zoo.site.watching import Watcher
from reid_zoo.tracking.detectors import PersonDetector

WALKS = [Walk(0, 0, 4, 20, 150), Walk(1, 0, 4, 400, 280)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def frames_for_ever(stop, walks):
    """Ten a second, as they come. `walks` may be changed meanwhile."""
    for number in count():
        if stop.wait(0.1):
            return
        yield number, next(scene(walks, [number / 10 % 4]))[0]


@contextmanager
def serving(answer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):
                answer(self)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def watching(*arguments):
    """Yields a function that waits for the next arrival, and then holds all that was printed."""
    command = [sys.executable, "-m", "reid_zoo", "watch", *arguments, "-o", "site", "-m", "mini-mixed"]
    with (
        open("err", "w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as process,
    ):
        (patience := threading.Timer(120, process.kill)).start()
        try:
            yield lambda: json.loads(process.stdout.readline())
        finally:
            process.terminate()
            process.wait()
            patience.cancel()
    assert process.returncode == 0, Path("err").read_text()


def test_an_http_camera_is_followed_and_its_password_kept_secret():
    stop, logins = threading.Event(), []

    def answer(request):
        logins.append(request.headers["Authorization"])
        if len(logins) < 3:
            request.send_response(401 if len(logins) == 1 else 503)
            request.send_header("WWW-Authenticate", 'Basic realm="camera"')
            return request.end_headers()
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        for _, frame in frames_for_ever(stop, WALKS):
            Image.fromarray(frame).save(jpeg := io.BytesIO(), "jpeg", quality=90)
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
            request.wfile.write(head.encode() + jpeg.getvalue() + b"\r\n")

    with serving(answer) as port, watching(f"http://ada:hunter2@127.0.0.1:{port}/video?key=hunter2") as arrival:
        first, second = arrival(), arrival()
    stop.set()
    assert ({first["person"], second["person"]}, first["camera"], first["new"]) == ({1, 2}, f"127.0.0.1-{port}", True)
    assert abs(datetime.fromisoformat(first["time"]) - datetime.now()) < timedelta(minutes=2)
    assert (reid_zoo.Site("site").people, any(logins), "is back" in Path("err").read_text()) == ([1, 2], True, True)
    assert not any(b"hunter2" in file.read_bytes() for file in Path().rglob("*") if file.is_file())


@pytest.mark.parametrize("trick", ["redirect", "playlist"])
def test_no_address_is_opened_but_the_one_given(trick, caplog):
    asked = []

    def answer(request):
        elsewhere = f"http://127.0.0.1:{other}/a.ts"
        request.send_response(302 if trick == "redirect" else 200)
        request.send_header("Location", elsewhere) if trick == "redirect" else None
        request.end_headers()
        request.wfile.write(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{elsewhere}\n#EXT-X-ENDLIST\n".encode())

    with (
        serving(asked.append) as other,
        serving(answer) as port,
        Stream(f"http://127.0.0.1:{port}/a.m3u8", "door", 5, threading.Event()),
    ):
        for _ in range(200):
            time.sleep(0.05 * (not caplog.text))
    assert ("door cannot be read" in caplog.text, asked) == (True, [])


@contextmanager
def rtsp_camera(port, walks):
    """mediamtx, and a thread that publishes to it."""
    off = "".join(f"{part}: false\n" for part in ("rtmp", "hls", "webrtc", "srt"))
    Path("server.yml").write_text(f"{off}rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\npaths: {{door: }}\n")
    stop = threading.Event()

    def publish():
        while not stop.wait(0.2):
            with (
                suppress(av.FFmpegError),
                av.open(f"rtsp://127.0.0.1:{port}/door", "w", "rtsp", {"rtsp_transport": "tcp"}) as out,
            ):
                stream = out.add_stream("h264", 10, {"tune": "zerolatency", "g": "5"}, width=SIZE[0], height=SIZE[1])
                for _, frame in frames_for_ever(stop, walks):
                    out.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))

    with subprocess.Popen(["mediamtx", "server.yml"], stdout=subprocess.DEVNULL) as server:
        (publisher := threading.Thread(target=publish, daemon=True)).start()
        try:
            yield
        finally:
            server.kill()
            stop.set()
            publisher.join(10)


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs the RTSP server mediamtx")
def test_an_rtsp_camera_is_followed_through_a_restart_of_its_server():
    port = free_port()
    with watching(f"door=rtsp://127.0.0.1:{port}/door", "--keep-days", "7") as arrival:
        with rtsp_camera(port, WALKS[:1]):
            first = arrival()
        with rtsp_camera(port, WALKS[1:]):
            second = arrival()
    assert [(one["person"], one["camera"]) for one in (first, second)] == [(1, "door"), (2, "door")]
    assert [row["person"] for row in csv.DictReader(Path("site/people.csv").read_text().splitlines())] == ["1", "2"]


def test_a_watcher_announces_each_visit_once_and_keeps_little(quick, monkeypatch):
    monkeypatch.setattr("reid_zoo.site.watching.STRETCH", 30)
    walks = [Walk(0, 0, 45, 100, 100), Walk(1, 10, 13, 400, 300), Walk(1, 50, 53, 400, 300)]
    site, times, boxes = reid_zoo.Site("site", quick), np.arange(300) / 5, []
    watcher, arrivals = Watcher(site, "door", PersonDetector(lambda _: boxes.pop()), 5), []
    for moment, (frame, rows) in zip(times, scene(walks, times), strict=True):
        boxes.append(boxed(rows))
        arrivals += watcher.update([Frame(0, 1.8e9 + moment, frame)])
        assert len(watcher.times) <= 151
    arrivals += watcher.finish()
    assert [(one.person, one.new, round(one.time.timestamp() - 1.8e9)) for one in arrivals] == [
        (1, True, 0),
        (2, True, 10),
        (2, False, 50),
    ]
    assert [round((visit.end - visit.start).total_seconds()) for visit in site.visits] == [45, 3, 3]
    assert len(site.tracklets(1)) == 2


def test_somebody_who_is_forgotten_while_in_view_stays_forgotten(quick):
    site, ((frame, rows),) = reid_zoo.Site("site", quick), scene([Walk(0, 0, 3, 100, 100)], [0])
    watcher = Watcher(site, "door", PersonDetector(lambda _: boxed(rows)), 5)
    for number in range(200):
        if watcher.update([Frame(0, 1.8e9 + number / 5, frame)]):
            site.forget(1)
    assert (watcher.finish(), site.people, site.visits) == ([], [], [])


def test_only_addresses_and_webcams_are_watched(cli):
    for sources, message in (
        (["door.mp4"], "Source 1 is no"),
        (["ftp://ada:hunter2@127.0.0.1/"], "Source 1 is no"),
        (["a=0", "a=1"], "both be called a"),
    ):
        said = cli("watch", *sources, "-o", "site", fails=True).err
        assert (message in said, "hunter2" in said, Path("site").exists()) == (True, False, False)
