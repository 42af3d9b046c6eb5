"""Videos in, people out; and the live tracker. All footage is rendered."""

import csv
import wave
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from test_search import Page

import reid_zoo
from reid_zoo.data.scene import SIZE, Walk, film, scene
from reid_zoo.video.detection import Detections, Detector, read_detections
from reid_zoo.video.following import Follower
from reid_zoo.video.people import people_of
from reid_zoo.video.reading import open_footage


class Hues(torch.nn.Module):
    """A quick stand-in for a network: the colours of a rendered person's top and trousers."""

    def forward(self, pixels):
        colours = torch.cat([pixels[:, :, 9:13, 7:9].mean(dim=(2, 3)), pixels[:, :, 17:19, 7:9].mean(dim=(2, 3))], 1)
        waves = torch.randn(6, 256, generator=torch.Generator().manual_seed(0))
        return torch.cat([(1.2 * colours @ waves).cos(), (1.2 * colours @ waves).sin()], dim=1)


@pytest.fixture
def quick():
    model = reid_zoo.wrap(Hues(), (32, 16))
    model.threshold, model.record.calibration = 1.1, {"slope": 0.1}
    return model


def filmed(name, walks, seconds, rate=5, camera=0):
    Path(name).parent.mkdir(exist_ok=True)
    return name, film(Path(name), walks, (np.arange(round(seconds * rate)) / rate).tolist(), camera)


def tracked(model, *footage, **options):
    return reid_zoo.track([video for video, _ in footage], [boxes for _, boxes in footage], model, **options)


def route(found):
    return [(visit.person, visit.camera) for visit in sorted(found.visits, key=lambda v: (v.camera, v.start))]


def encoded(name, frames, times=None, codec="h264", turn=0, pixels="yuv420p", **options):
    with av.open(name, "w") as container:
        stream = container.add_stream(codec, options=options, time_base=Fraction(1, 30_000))
        context = stream.codec_context
        (context.height, context.width), context.pix_fmt = frames[0].shape[:2], pixels
        for number, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            frame.pts, frame.time_base = (
                round(30_000 * (number / 5 if times is None else times[number])),
                Fraction(1, 30_000),
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    if turn:  # the matrix of the track's header, as a phone writes it
        content = bytearray(Path(name).read_bytes())
        cos, sin = round(np.cos(np.radians(turn))), round(np.sin(np.radians(turn)))
        start = content.rindex(b"tkhd") + 44
        content[start : start + 20] = (np.array([cos, -sin, 0, sin, cos]) * 2**16).astype(">i4").tobytes()
        Path(name).write_bytes(content)
    return name


def painted(count):
    """Each frame's shade is its number."""
    return [np.full((32, 48, 3), 4 * number, np.uint8) for number in range(1, count + 1)]


def shades(footage):
    return {number: round(frame.mean() / 4) for number, frame in footage.frames(range(1, len(footage.times) + 1))}


def test_the_command_follows_people_across_cameras(cli):
    door = filmed("door.mp4", [Walk(0, 0, 3), Walk(1, 2, 5, 400, 0)], 6, rate=25)
    hall = filmed("=hall<b>.mp4", [Walk(1, 7, 9, 0, 200), Walk(0, 8, 10, 400, 250)], 10, rate=10, camera=1)
    known = reid_zoo.Gallery(reid_zoo.load())
    known.add("<i>ada", [frame[50:178, rows[0, 1] :][:, :64] for frame, rows in scene([Walk(0, 0, 3)], [0.5, 1.1])])
    command = [
        "track",
        door[0],
        hall[0],
        "--detections",
        door[1],
        hall[1],
        "-o",
        "out",
        "--gallery",
        known.save("known"),
    ]
    cli(*command, "--save-crops", "--save-videos")

    visits = [[*row.values()] for row in csv.DictReader(Path("out/visits.csv").read_text().splitlines())]
    assert [(v[0], v[1], v[4]) for v in visits] == [
        ("1", "'=hall<b>", "<i>ada"),
        ("1", "door", "<i>ada"),
        ("2", "'=hall<b>", ""),
        ("2", "door", ""),
    ]
    np.testing.assert_allclose([list(map(float, v[2:4])) for v in visits], [[8, 10], [0, 3], [7, 9], [2, 5]], atol=0.25)
    rows, truth = np.loadtxt("out/door.txt", delimiter=","), np.loadtxt(door[1], delimiter=",")
    np.testing.assert_allclose(
        rows[rows[:, 1] == 1][:70, [0, 2, 3, 4, 5]], [[n + 1, 416 * n / 75, 50, 64, 128] for n in range(70)], atol=1
    )
    assert abs(len(rows) - len(truth)) < 6
    page = Page("out/index.html")
    assert ("<i>ada" in page.text, "=hall<b>" in page.text, {"i", "script"} & page.tags) == (True, True, set())
    assert all(source.startswith(("data:image/", "#person-")) for source in page.sources)
    assert len(open_footage("out/door.tracked.mp4").times) == 150
    assert len(list(Path("out/crops").glob("*/*/*.jpg"))) > 20

    assert "already exists" in cli(*command, fails=True).err
    assert not any(path.stat().st_mode & 0o077 for path in (Path("out"), *Path("out").rglob("*")))
    Path("out/door.txt").write_text("corrected")
    assert "door.txt is in the way" in cli(*command, "-m", "never-loaded", "--overwrite", fails=True).err


def test_two_people_who_meet_and_turn_back_keep_their_numbers(quick):
    walks = [Walk(0, 0, 2, 0, 200), Walk(0, 2, 4, 200, 200), Walk(0, 4, 6, 200, 0)]
    walks += [Walk(1, 0, 2, 400, 206, 54), Walk(1, 2, 4, 206, 206, 54), Walk(1, 4, 6, 206, 400, 54)]
    rows = tracked(quick, filmed("a.mp4", walks, 6)).boxes["a"]
    first, last = (rows[rows[:, 0] == frame] for frame in (1, 30))
    assert first[first[:, 2].argsort(), 1].tolist() == last[last[:, 2].argsort(), 1].tolist() == [1, 2]


def test_a_leaves_b_enters_there_and_a_returns_much_later(quick):
    walks, times = [Walk(0, 0, 2, 0, 200), Walk(1, 2, 4, 200, 400), Walk(0, 304, 306, 400, 300)], np.arange(20) / 5
    boxes = film(Path("a.mp4"), walks, [*times, *(304 + times[:10])])
    assert [person for person, _ in route(reid_zoo.track("a.mp4", boxes, quick))] == [1, 2, 1]


def test_one_crop_twice_in_a_frame_is_two_people(quick):
    twins = filmed("a.mp4", [Walk(0, 0, 2, 0, 0), Walk(0, 0, 2, 300, 300)], 2)
    known = reid_zoo.Gallery(quick)
    known.add("ada", next(scene([Walk(0, 0, 2, 0, 0)], [0]))[0][50:178, :64])
    found = tracked(quick, twins, filmed("b.mp4", [Walk(0, 0, 2, 100, 100)], 2), gallery=known)
    assert list(found.names.values()) == ["ada"]
    assert [set(rows[:, 1]) for rows in found.boxes.values()] in ([{1, 2}, {1}], [{1, 2}, {2}])


def test_cameras_that_share_nobody_and_runs_that_repeat(quick):
    footage = [filmed(f"{n}/cam.mp4", [Walk(2 * n, 0, 3), Walk(2 * n + 1, 1, 4)], 4) for n in range(2)]
    first, second = (tracked(quick, *footage, filmed("empty.mp4", [], 1)) for _ in range(2))
    assert route(first) == [(1, "0-cam"), (2, "0-cam"), (3, "1-cam"), (4, "1-cam")]
    np.testing.assert_equal(first.boxes, second.boxes)
    assert (first.save("out") / "empty.txt").read_text() == ""


@pytest.mark.parametrize("rate", [25, 5, 2])
def test_one_walk_with_missing_detections_is_one_person(quick, rate):
    video, boxes = filmed("a.mp4", [Walk(0, 0, 8)], 8, rate)
    lines = boxes.read_text().splitlines()
    boxes.write_text("\n".join(line for number, line in enumerate(lines) if number % 5 != 2))
    rows = reid_zoo.track(video, boxes, quick).boxes["a"]
    assert rows[:, :2].tolist() == [[frame, 1] for frame in range(1, 8 * rate + 1)]


def test_hints_help_but_a_track_that_changes_person_is_split(quick):
    video, boxes = filmed("a.mp4", [Walk(0, 0, 2, 0, 200), Walk(1, 2, 4, 200, 400)], 4)
    boxes.write_text(boxes.read_text().replace(",-1,", ",7,"))
    assert route(reid_zoo.track(video, boxes, quick)) == [(1, "a"), (2, "a")]
    follower, alike = Follower(quick, "a"), F.normalize(torch.ones(2, quick.dimensions))
    pair = np.array([[0.0, 0, 60, 120], [10, 0, 70, 120]])
    before = follower.update(0, Detections(pair, np.array([1, 2])), alike, 0.2)
    assert follower.update(0.2, Detections(pair, np.array([2, 1])), alike, 0.2) == before[::-1]


def test_nobody_and_greyscale_and_folders(cli, quick):
    cli("track", *filmed("empty.mp4", [], 1)[:1], "--detections", "empty.txt", "-m", "mini-market1501")
    assert Path("tracks/visits.csv").read_text().split() == ["person,camera,start,end"]
    assert "Nobody was found" in Page("tracks/index.html").text
    _, boxes = filmed("a.mp4", [Walk(0, 0, 3)], 3)
    frames = [frame for frame, _ in scene([Walk(0, 0, 3)], np.arange(15) / 5)]
    Path("frames").mkdir()
    for number, frame in enumerate(frames, 1):
        Image.fromarray(frame).save(f"frames/{number}.png")
    grey = encoded("grey.mkv", frames, codec="ffv1", pixels="gray")
    for source in (grey, "frames"):
        (visit,) = reid_zoo.track({"door": source}, {"door": boxes}, quick, frame_rate=5).visits
        assert visit == (1, "door", 0, pytest.approx(2.8))


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_rotation_tags_are_applied(turn):
    ((upright, _),) = scene([Walk(0, 0, 3)], [1])
    ((_, frame),) = open_footage(encoded("a.mp4", [np.rot90(upright, -turn // 90)], turn=turn)).frames([1])
    assert frame.shape[:2] == SIZE[::-1]
    assert np.abs(frame.astype(int) - upright).mean() < 4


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
    late = {number: round(frame[:40].mean() / 4) for number, frame in open_footage(name).frames(range(45, 61))}
    assert late == {number: number for number in range(45, 61)}
    assert "of its 60 frames are lost" in caplog.text


def test_a_missing_file_shifts_no_frame(caplog):
    Path("frames").mkdir()
    for number, image in enumerate(painted(9), 1):
        if number != 4:
            Image.fromarray(image).save(f"frames/{number:06}.png")
    assert shades(open_footage("frames")) == {number: number for number in range(1, 10) if number != 4}
    assert "lacks 1 frames" in caplog.text


def test_results_never_replace_sorted_crops_or_lose_a_camera(quick):
    video, boxes = filmed("a/door.mp4", [Walk(0, 0, 2)], 2)
    found = reid_zoo.track({1: video}, {1: boxes}, quick)
    found.save(found.save("out", crops=True), crops=True, overwrite=True)
    Path("out/crops/1/1").rename("out/crops/1/ada")
    sorted_crops = set(Path("out/crops").rglob("*.jpg"))
    assert set(found.save("out", overwrite=True).rglob("*.jpg")) == sorted_crops != set()
    with pytest.raises(ValueError, match="both be called a-door"):
        reid_zoo.track([video, "b/door.mp4", "a-door.mp4"])


@pytest.mark.parametrize("times", [[0, 0, 0, 0, 1, 1], [0, 5, 10]])
def test_the_tracker_works_with_coarse_and_slow_clocks(quick, times):
    assert live(reid_zoo.Tracker(quick), [Walk(0, 0, 20)], times) == {0: [-1, 1]}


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
    ("text", "message"),
    [
        ("0,-1,5,5,20,40\n1,-1,5,5,20,40", "frames 0 to 1"),
        ("11,-1,5,5,20,40", "1 to 10"),
        ("1,-1,5,5,20,40\n2,-1,5,5", "line 2"),
        ("1,-1,,5,20,40,0.9", "line 1"),
        ('1,-1,"1,012.5",5,20,40', "line 1"),
        ("1,-1,0.1,0.1,0.2,0.4", "between 0 and 1"),
    ],
)
def test_bad_detections_are_named(text, message):
    Path("boxes.txt").write_text(text)
    with pytest.raises(ValueError, match=rf"boxes\.txt.*{message}"):
        read_detections("boxes.txt", 10)


@pytest.mark.parametrize(
    "text",
    ["2,3,5.5,6,20,40,0.9,-1\n2,4,0,0,9,9,0.1", "\ufeffframe;id;x;y;w;h\r\n\r\n2;3;5,5;6;20;40\r\n", "2 3 5.5 6 20 40"],
)
def test_detections_as_people_save_them(text):
    Path("boxes.txt").write_text(text)
    np.testing.assert_equal(
        read_detections("boxes.txt", 10), {2: Detections(np.array([[5.5, 6, 25.5, 46]]), np.array([3]))}
    )


def test_an_interrupted_run_does_not_detect_again(quick, monkeypatch):
    video, _ = filmed("a.mp4", [Walk(0, 0, 4)], 4)
    truth, calls = [rows for _, rows in scene([Walk(0, 0, 4)], np.arange(20) / 5)], []

    def detect(self, frame):
        if len(calls) == 12 and "stop" not in vars(detect):
            detect.stop = True
            raise KeyboardInterrupt
        calls.append(left := truth[len(calls)][0, 1])
        return np.array([[left, 50, left + 64, 178, 0.99], [left + 2, 50, left + 64, 178, 0.95], [0, 0, 9, 20, 0.99]])

    monkeypatch.setattr(Detector, "__call__", detect)
    with pytest.raises(KeyboardInterrupt):
        reid_zoo.track(video, model=quick)
    assert (route(reid_zoo.track(video, model=quick)), len(calls)) == ([(1, "a")], 20)


def test_a_detector_loads_from_a_folder():
    import transformers

    layers = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    backbone = transformers.ResNetConfig(depths=[1], hidden_sizes=[16], embedding_size=8, out_features=["stage1"])
    config = transformers.DetrConfig(
        backbone_config=backbone, id2label={0: "cat", 1: "Person"}, num_queries=3, **layers
    )
    model = transformers.DetrForObjectDetection(config)
    model.class_labels_classifier.bias.data[1] = 20
    for part in (model, transformers.DetrImageProcessor()):
        part.save_pretrained("detector")
    rows = Detector("detector", torch.device("cpu"))(np.zeros((40, 100, 3), np.uint8))
    assert rows.shape == (3, 5)
    np.testing.assert_allclose((rows[:, :2] + rows[:, 2:4]) / 2, [[50, 20]] * 3, rtol=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_crowds_are_linked_and_never_within_one_frame(quick, seed):
    rng, tracks, truth = np.random.default_rng(seed), {}, {}
    people, marks = rng.normal(size=(60, quick.dimensions)), 0.6 * rng.normal(size=(3, quick.dimensions))
    for camera in range(3):
        follower = Follower(quick, str(camera))
        for turn, group in enumerate(rng.permutation(60).reshape(-1, 4)):
            for step in range(4):
                rows = F.normalize(
                    torch.tensor(people[group] + marks[camera] + 0.7 * rng.normal(size=(4, quick.dimensions)))
                ).float()
                boxes = Detections.of([[200 * n, 0, 200 * n + 50, 100] for n in range(4)])
                found = follower.update(10 * turn + step / 5, boxes, rows, 0.2)
                truth |= zip(found, group, strict=True)
    numbers = people_of(tracks := list(truth), quick, trusted="012")
    assert len(set(zip(numbers, truth.values(), strict=True))) == len(set(numbers)) == 60
    assert len({(track.camera, track.times[0], number) for track, number in zip(tracks, numbers, strict=True)}) == 180


def live(tracker, walks, times, camera="door"):
    """Each true person's numbers, in order."""
    numbers = {}
    for time, (frame, rows) in zip(times, scene(walks, times), strict=True):
        given = tracker.update(frame[..., ::-1], rows[:, 1:], camera=camera, time=time, format="xywh")
        decided = [number for number in given if number != -1]
        assert len(set(decided)) == len(decided)
        for person, number in zip(rows[:, 0].tolist(), given, strict=True):
            numbers.setdefault(person, {})[number] = None
    return {person: list(own) for person, own in numbers.items()}


def test_the_tracker_recognises_forgets_and_never_reuses_a_number(quick):
    tracker, times = reid_zoo.Tracker(quick, forget_after=60), np.arange(15) / 5
    assert live(tracker, [Walk(0, 0, 3), Walk(1, 1, 3, 400, 300)], times) == {0: [-1, 1], 1: [-1, 2]}
    tracker = reid_zoo.Tracker.load(tracker.save("site.tracker"), quick)
    assert not Path("site.tracker").stat().st_mode & 0o077
    with pytest.raises(ValueError, match="needs a new `Tracker`"):
        reid_zoo.Tracker.load("site.tracker", reid_zoo.wrap(Hues(), (64, 32)))
    assert live(tracker, [Walk(1, 5000, 5003), Walk(2, 5001, 5003, 400, 300)], 5000 + times, "hall") == {
        1: [-1, 2],
        2: [-1, 3],
    }
    assert live(tracker, [Walk(1, 5100, 5103)], 5100 + times, "hall") == {1: [-1, 4]}
    assert len(tracker) == 1
    assert live(tracker, [Walk(1, 0, 3, 0, 0), Walk(1, 0, 3, 300, 300)], times)[1] == [-1, 4, 5]
    frame = np.zeros((100, 100, 3), np.uint8)
    assert (tracker.update(frame, []), tracker.update(frame, [[200, 0, 300, 90]])) == ([], [-1])
    with pytest.raises(ValueError, match="not a saved tracker"):
        reid_zoo.Tracker.load(reid_zoo.Gallery(quick).save("plain.gallery"), quick)


def test_the_tracker_serves_several_threads_and_stays_small(quick):
    tracker, walks = reid_zoo.Tracker(quick), [Walk(0, 0, 20, 0, 100), Walk(1, 0, 20, 400, 300)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda camera: live(tracker, walks, np.arange(100) / 5, camera), "abcd"))
    assert len({(numbers[0][-1], numbers[1][-1]) for numbers in found}) == 1
    assert (len(tracker), max(len(t.boxes) for f in tracker._followers.values() for t in f.open)) == (2, 2)
