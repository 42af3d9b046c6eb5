"""Reading videos as people really save them, and writing annotated ones."""

import multiprocessing
import wave
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from footage import encoded, filmed, painted, tracked
from PIL import Image

import reid_zoo
from reid_zoo.data.scene import SIZE, Walk, scene
from reid_zoo.io.footage import open_footage
from reid_zoo.reports.annotating import labels_for


def shades(footage, numbers=None):
    return {frame.number: round(frame.pixels.mean() / 4) for frame in footage.frames(numbers)}


def in_order(count):
    return {number: number for number in range(1, count + 1)}


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_rotation_tags_are_applied(turn):
    ((upright, _),) = scene([Walk(0, 0, 3)], [1])
    (frame,) = open_footage(encoded("a.mp4", [np.rot90(upright, -turn // 90)], turn=turn)).frames([1])
    assert frame.pixels.shape[:2] == SIZE[::-1]
    assert np.abs(frame.pixels.astype(int) - upright).mean() < 4


def test_frames_keep_their_numbers_and_timestamps():
    times = [n * 1001 / 30_000 + 2 * (n >= 30) for n in range(60)]
    footage = open_footage(encoded("a.mp4", painted(60), times, crf="1"))
    np.testing.assert_allclose(footage.times, times, atol=1e-4)
    assert shades(footage) == {number: number for number in range(1, 61)}
    assert footage.sampled(5) == list(range(1, 61, 6))
    assert footage.sampled(5, among=range(3, 61, 6)) == list(range(3, 61, 6))


def test_damage_is_reported_and_shifts_nothing(caplog):
    file = Path(encoded("a.mov", painted(40), codec="mjpeg", pixels="yuvj420p"))
    with av.open(str(file)) as container:
        start, size = [(packet.pos, packet.size) for packet in container.demux()][10]
    content = bytearray(file.read_bytes())
    content[start : start + size] = bytes(size)
    file.write_bytes(content)
    assert shades(open_footage(file)) == {number: number for number in range(1, 41) if number != 11}
    assert "1 of its 40 frames" in caplog.text

    with av.open("cut.avi", "w") as container:
        sound, stream = (
            container.add_stream("pcm_s16le", 8000),
            container.add_stream("mjpeg", 5, pix_fmt="yuvj420p", width=48, height=32),
        )
        for image in painted(40):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 3200), np.int16), layout="stereo")
            silence.sample_rate = 8000
            container.mux(sound.encode(silence))
    Path("cut.avi").write_bytes(Path("cut.avi").read_bytes()[:150_000])
    found = shades(open_footage("cut.avi"))
    assert (10 < len(found) < 40, list(found) == list(found.values())) == (True, True)
    assert "its header counts 40 frames" in caplog.text


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "h264"), ("a.avi", "mpeg4"), ("a.mkv", "h264")])
def test_packets_that_the_container_loses_shift_nothing(name, codec, caplog):
    with av.open(name, "w", container_options={"cluster_time_limit": "200"} if name == "a.mkv" else {}) as container:
        stream = container.add_stream(codec, 25, {"g": "1", "crf": "10"}, width=96, height=96, bit_rate=10**7)
        for number in range(1, 61):
            image = np.random.default_rng(number).integers(0, 256, (96, 96, 3), np.uint8)
            image[:48] = 4 * number
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
    content = bytearray(Path(name).read_bytes())
    content[len(content) // 2 : len(content) // 2 + len(content) // 15] = bytes(len(content) // 15)
    Path(name).write_bytes(content)
    late = {
        frame.number: round(frame.pixels[:40].mean() / 4) for frame in open_footage(name).frames() if frame.number > 44
    }
    assert late == {number: number for number in range(45, 61)}
    assert "of its 60 frames are lost" in caplog.text


def test_a_missing_file_shifts_no_frame(caplog):
    Path("frames").mkdir()
    for number, image in enumerate(painted(9), 1):
        if number != 4:
            Image.fromarray(image).save(f"frames/{number:06}.png")
    assert shades(open_footage("frames")) == {number: number for number in range(1, 10) if number != 4}
    assert "lacks 1 frames" in caplog.text


def test_addresses_playlists_and_other_files_are_refused(cli):
    encoded("a.ts", painted(3))
    Path("list.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n")
    Path("list.mp4").write_text("ffconcat version 1.0\nfile a.ts\n")
    with wave.open("sound.wav", "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
    for source in ("list.m3u8", "list.mp4", "sound.wav"):
        with pytest.raises(ValueError, match=f"{source} is not a video file"):
            open_footage(source)
    for source in ("rtsp://user:secret@127.0.0.1:9/door", Path("http://127.0.0.1:9/door.mp4")):
        with pytest.raises(ValueError, match=r"^Addresses are not opened"):
            reid_zoo.track(source)


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [((-1, 0, 0, 1), np.fliplr), ((1, 0, 0, -1), np.flipud), ((0, 1, 1, 0), lambda x: x.swapaxes(0, 1))],
)
def test_mirror_tags_are_applied(matrix, shown):
    ((stored, _),) = scene([Walk(0, 0, 3)], [1])
    content = bytearray(Path(encoded("a.mp4", [stored])).read_bytes())
    start = content.rindex(b"tkhd") + 44
    content[start : start + 20] = (np.array([*matrix[:2], 0, *matrix[2:]]) * 2**16).astype(">i4").tobytes()
    Path("a.mp4").write_bytes(content)
    (frame,) = open_footage("a.mp4").frames()
    assert np.abs(frame.pixels.astype(int) - shown(stored)).mean() < 4
    assert np.corrcoef(frame.brightness().ravel(), shown(stored).mean(axis=2).ravel())[0, 1] > 0.8


@pytest.mark.parametrize("name", ["a.avi", "a.mp4", "a.mkv", "a.ts", "a.h264"])
@pytest.mark.parametrize("numbers", [None, range(1, 41, 5), range(3, 41, 7)])
def test_b_frames_come_in_the_order_of_showing(name, numbers, caplog):
    with av.open(name, "w") as container:
        stream = container.add_stream(
            "h264", 25, {"bf": "3", "b_strategy": "0", "crf": "1", "sc_threshold": "0"}, width=48, height=32
        )
        for image in painted(40):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
    footage = open_footage(name)
    assert (shades(footage, numbers), caplog.text) == ({n: n for n in numbers or range(1, 41)}, "")
    np.testing.assert_allclose(footage.times, np.arange(40) / 25, atol=1e-3)


def test_an_avi_with_skipped_frames_is_whole(caplog):
    ticks = [n + 3 * (n // 10) for n in range(30)]
    with av.open("a.avi", "w") as container:
        stream = container.add_stream("mpeg4", 25, width=48, height=32, bit_rate=10**6)
        for tick, image in zip(ticks, painted(30), strict=True):
            (frame := av.VideoFrame.from_ndarray(image, format="rgb24")).pts = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    footage = open_footage("a.avi")
    assert (shades(footage), caplog.text) == (in_order(30), "")
    np.testing.assert_allclose(footage.times, np.array(ticks) / 25)


@pytest.mark.parametrize("back", [20, 3600])
def test_time_goes_on_where_a_clock_is_set_back(back):
    for half, start in enumerate((5000, 5004 - back)):
        encoded(f"{half}.ts", painted(40)[20 * half :][:20], start + np.arange(20) / 5, crf="1")
    Path("a.ts").write_bytes(Path("0.ts").read_bytes() + Path("1.ts").read_bytes())
    footage = open_footage("a.ts")
    assert shades(footage) == in_order(40)
    np.testing.assert_allclose(footage.times, np.arange(40) / 5, atol=1e-3)


def test_one_repeated_timestamp_drops_no_others():
    times = [n / 5 + 600 * (n >= 20) for n in range(30)]
    with (
        av.open(encoded("a.mkv", painted(30), times, "mjpeg", pixels="yuvj420p")) as given,
        av.open("b.mkv", "w") as copy,
    ):
        stream = copy.add_stream_from_template(given.streams.video[0])
        for number, packet in enumerate(packet for packet in given.demux() if packet.size):
            packet.stream = stream
            packet.pts = packet.dts = packet.pts - 200 * (number == 5)
            copy.mux(packet)
    footage = open_footage("b.mkv")
    assert (shades(footage), footage.times[-1]) == (in_order(30), pytest.approx(times[-1]))


def visits_in(video, boxes, model):
    return len(reid_zoo.track(video, boxes, model).visits)


def test_a_forked_process_tracks_after_its_parent(quick):
    video, boxes = filmed("a.mp4", [Walk(0, 0, 2)], 2)
    assert visits_in(video, boxes, quick) == 1
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(visits_in, (video, boxes, quick)).get(60) == 1


def test_annotated_videos_keep_long_pauses_and_the_shape_of_pixels(quick):
    times = [n / 5 + 8 * 3600 * (n >= 5) for n in range(10)]
    frames = [frame for frame, _ in scene([Walk(0, 0, 3)], np.arange(10) / 5)]
    with av.open("a.mkv", "w") as container:
        stream = container.add_stream(
            "h264", options={"bf": "0"}, time_base=Fraction(1, 1000), width=SIZE[0], height=SIZE[1]
        )
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        for moment, image in zip(times, frames, strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts, frame.time_base = round(1000 * moment), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    copy = open_footage(
        reid_zoo.track("a.mkv", model=quick, detector=lambda _: [[0, 50, 64, 178]]).save("out", videos=True)
        / "a.tracked.mp4"
    )
    np.testing.assert_allclose([*copy.times, copy.pixel_aspect], [*times, 4 / 3], atol=0.01)


def test_the_result_is_safe_before_a_video_is_drawn(quick, monkeypatch):
    monkeypatch.setattr("reid_zoo.reports.annotating.write_annotated", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tracked(quick, filmed("a.mp4", [Walk(0, 0, 2)], 2)).save("out", videos=True)
    assert (reid_zoo.Site("out").people, Path("out/a.txt").stat().st_size > 0) == ([1], True)


def test_names_are_drawn_only_where_the_font_has_their_letters():
    assert labels_for({1: "Zoë", 2: "Наташа", 3: "李明"}) == {1: "Zoë", 2: "Наташа"}
