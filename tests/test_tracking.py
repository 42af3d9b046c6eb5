"""Videos in, people out. All footage is rendered."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from footage import boxed, encoded, filmed, person_crop, route, tracked
from PIL import Image
from test_search import Page

import reid_zoo
from reid_zoo.data.scene import Walk, film, scene
from reid_zoo.io.detections import Detections
from reid_zoo.io.footage import open_footage
from reid_zoo.io.frames import Frame
from reid_zoo.matching.linker import link
from reid_zoo.matching.rule import Rule
from reid_zoo.matching.tracklet import Tracklet
from reid_zoo.site.naming import mean_embedding
from reid_zoo.tracking.association import Association, EmbeddedCrop
from reid_zoo.tracking.detectors import PersonDetector
from reid_zoo.tracking.hub_detector import HubDetector
from reid_zoo.tracking.loop import TrackingLoop
from reid_zoo.tracking.thumbnails import quality_of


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
        rows[rows[:, 1] == 1][:70, [0, 2, 3, 4, 5]],
        [[n + 1, 1 + 416 * n / 75, 51, 64, 128] for n in range(70)],
        atol=0.8,
    )
    assert abs(len(rows) - len(truth)) < 6
    page = Page("out/index.html")
    assert ("<i>ada" in page.text, "=hall<b>" in page.text, {"i", "script"} & page.tags) == (True, True, set())
    assert all(source.startswith(("data:image/", "#person-", "./")) for source in page.sources)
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
    association, crop = Association(Rule.of(quick), "a"), EmbeddedCrop(np.full(4, 0.5, np.float32))
    pair = [[0.0, 0, 60, 120], [10, 0, 70, 120]]
    before, after = (
        association.update(
            Frame(n, n / 5, None), Detections.of(pair, 1, hints), {0: crop, 1: crop}, np.full(2, -1), 0.2
        )[0]
        for n, hints in enumerate(([1, 2], [2, 1]))
    )
    assert after == before[::-1]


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


def test_results_never_replace_sorted_crops_or_lose_a_camera(quick):
    video, boxes = filmed("a/door.mp4", [Walk(0, 0, 2)], 2)
    found = reid_zoo.track({1: video}, {1: boxes}, quick)
    found.save(found.save("out", crops=True), crops=True, overwrite=True)
    Path("out/crops/1/1").rename("out/crops/1/ada")
    sorted_crops = set(Path("out/crops").rglob("*.jpg"))
    assert set(found.save("out", overwrite=True).rglob("*.jpg")) == sorted_crops != set()
    with pytest.raises(ValueError, match="both be called a-door"):
        reid_zoo.track([video, "b/door.mp4", "a-door.mp4"])


def test_an_interrupted_run_does_not_detect_again(quick, monkeypatch):
    video, _ = filmed("a.mp4", [Walk(0, 0, 4)], 4)
    truth, calls = [rows for _, rows in scene([Walk(0, 0, 4)], np.arange(20) / 5)], []

    def detect(self, frame):
        if len(calls) == 12 and "stop" not in vars(detect):
            detect.stop = True
            raise KeyboardInterrupt
        calls.append(left := truth[len(calls)][0, 1])
        return Detections.of([[left, 50, left + 64, 178], [0, 0, 9, 20]])

    monkeypatch.setattr(HubDetector, "__call__", detect)
    with pytest.raises(KeyboardInterrupt):
        reid_zoo.track(video, model=quick, detector="org/name")
    assert (route(reid_zoo.track(video, model=quick, detector="org/name")), len(calls)) == ([(1, "a")], 20)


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
        part.save_pretrained("hub")
    floats = []
    detecting = PersonDetector("hub")
    detecting.detector._loaded[1].bbox_predictor.register_forward_hook(
        lambda _, __, output: floats.append(output.dtype)
    )
    (box,) = detecting.whole(np.zeros((40, 100, 3), np.uint8)).boxes  # of three that coincide
    np.testing.assert_allclose((box[:2] + box[2:]) / 2, [50, 20], rtol=0.2)
    assert floats == [torch.float32]


@pytest.mark.parametrize("seed", range(3))
def test_crowds_are_linked_and_never_within_one_frame(quick, seed):
    rng, tracks, truth = np.random.default_rng(seed), {}, {}
    people, marks = rng.normal(size=(60, quick.dimensions)), 0.6 * rng.normal(size=(3, quick.dimensions))
    for camera in range(3):
        association = Association(Rule.of(quick), str(camera))
        for turn, group in enumerate(rng.permutation(60).reshape(-1, 4)):
            for step in range(4):
                rows = F.normalize(
                    torch.tensor(people[group] + marks[camera] + 0.7 * rng.normal(size=(4, quick.dimensions)))
                ).float()
                boxes = Detections.of([[200 * n, 0, 200 * n + 50, 100] for n in range(4)])
                crops = dict(enumerate(map(EmbeddedCrop, rows.numpy())))
                found, _ = association.update(Frame(0, 10 * turn + step / 5, None), boxes, crops, np.full(4, -1), 0.2)
                truth |= zip(found, group, strict=True)
    groups = link(tracks := list(truth), Rule.of(quick))
    numbers = [number for _, number in sorted((row, n) for n, rows in enumerate(groups) for row in rows)]
    assert len(set(zip(numbers, truth.values(), strict=True))) == len(set(numbers)) == 60
    assert len({(track.camera, track.times[0], number) for track, number in zip(tracks, numbers, strict=True)}) == 180


class Given:
    """A detector that returns one frame's boxes after another."""

    def __init__(self, boxes):
        self.boxes = iter(boxes)

    def __call__(self, frame):
        return next(self.boxes)


@pytest.mark.parametrize(("rate", "seconds", "missed"), [(5, 60, 1.2), (1, 14, 0)])
def test_somebody_who_stands_is_one_visit(quick, rate, seconds, missed):
    video, _ = filmed("a.mp4", [Walk(0, 0, seconds, 100, 100)], seconds, rate)
    detector = Given([[100, 50, 164, 178]] if n / rate % 4 < 4 - missed else [] for n in range(rate * seconds))
    ((_, _, start, end),) = reid_zoo.track(video, model=quick, detector=detector).visits
    assert (start, end) == (0, pytest.approx(seconds - missed, abs=1.1))


def test_a_brief_find_that_never_moves_is_nobody(quick, caplog):
    video, _ = filmed("a.mp4", [], 4)
    assert (
        reid_zoo.track(video, model=quick, detector=Given([[100, 50, 164, 178]] * (n < 5) for n in range(20))).people
        == []
    )
    assert "5 boxes were brief and never moved" in caplog.text


def test_one_frame_every_three_seconds_finds_everybody(quick):
    video, boxes = filmed(
        "a.mp4", [Walk(person, 3 * person, 3 * person + 1, 50 * person) for person in range(5)], 15, 1 / 3
    )
    frames = list(
        scene([Walk(person, 3 * person, 3 * person + 1, 50 * person) for person in range(5)], range(0, 15, 3))
    )
    assert len(reid_zoo.track(video, boxes, quick).people) == 5
    assert len(reid_zoo.track(video, model=quick, detector=Given(boxed(rows) for _, rows in frames)).people) == 5


def test_a_cut_to_other_people_at_the_same_spots_makes_new_people():
    spots = {0: (0, 50), 1: (0, 250), 4: (2, 50), 5: (2, 250)}
    walks = [Walk(person, start, start + 2, left, left) for person, (start, left) in spots.items()]
    assert len(tracked("dinov2-mixed", filmed("a.mp4", walks, 4)).people) == 4


@pytest.mark.parametrize(("crops", "people"), [(1, 1), (5, 2)])
def test_only_a_fragment_carries_on_by_its_place_and_a_faint_likeness(quick, crops, people):
    looks, box = np.array([[1, 0], [0.38, 0.925]], np.float32), np.array([0, 0, 50, 100])
    tracklets = [
        Tracklet("a", n * look, n, n, times=[t, t + 1], boxes=[box])
        for n, look, t in zip((5, crops), looks, (0, 1.2), strict=True)
    ]
    assert len(link(tracklets, Rule.of(quick))) == people


def test_people_who_look_like_nobody_to_the_model_are_kept_if_they_move():
    walks = [Walk(0, 0, 3, 0, 150), Walk(1, 0, 3, 400, 250)]
    frames, rows = zip(*scene(walks, np.arange(15) / 5), strict=True)
    video = encoded("a.mp4", [frame.swapaxes(0, 1) for frame in frames])
    wall = [0, 150, 40, 250]
    detector = Given([*boxed(own).boxes[:, [1, 0, 3, 2]], wall] for own in rows)
    assert len(reid_zoo.track(video, model="dinov2-mixed", detector=detector).boxes["a"]) == 30


def test_a_box_is_embedded_only_when_it_can_tell_something_new(quick):
    def embedded(walks):
        frames = [
            (Frame(n, n / 5, frame), boxed(rows)) for n, (frame, rows) in enumerate(scene(walks, np.arange(40) / 5))
        ]
        steps = TrackingLoop(quick, "a").update(*zip(*frames, strict=True), 0.2)
        return [step.embedded for step in steps], [step.tracklets[0] for step in steps]

    counts, (tracklet, *others) = embedded([Walk(0, 0, 8, 0, 200)])
    assert (sum(counts) < 16, set(others), tracklet.weight, tracklet.presence) == (True, {tracklet}, sum(counts), 40)
    counts, tracklets = embedded([Walk(0, 0, 4.2, 100, 100), Walk(1, 4.2, 8, 100, 100)])
    assert (counts[21], tracklets[20] is tracklets[21]) == (1, False)


def test_a_gallery_names_by_crops_and_says_who_came_nearest(quick, caplog):
    known, video = reid_zoo.Gallery(quick), filmed("a.mp4", [Walk(0, 0, 6)], 6)
    known.add("grace", person_crop(1))
    assert tracked(quick, video, gallery=known).names == {}
    assert "Person 1 came nearest, to 'grace'" in caplog.text
    known.add("ada", person_crop(0))
    assert tracked(quick, video, filmed("b.mp4", [Walk(0, 0, 2)], 2, camera=1), gallery=known).names[1] == "ada"
    long, brief = (Tracklet("a", weight * row, weight) for weight, row in zip((30, 0.1), np.eye(2), strict=True))
    assert mean_embedding([long, *[brief] * 9])[0] > 0.95


def test_the_best_picture_shows_a_whole_person_in_plain_view():
    whole, sliver = np.array([100.0, 50, 150, 170]), np.array([465.0, 0, 480, 200])
    best = quality_of(whole, (200, 480), 1, 1)
    assert best > 3 * quality_of(sliver, (200, 480), 1, 1)
    assert best > 2 * quality_of(whole * 1.1, (200, 480), 0.3, 1)


@pytest.mark.parametrize(("overlap", "apart", "people"), [(0, 400, 1), (1, 30, 1), (1, 400, 2), (3, 30, 2)])
def test_only_a_handover_lets_one_person_be_in_two_tracklets_at_once(quick, overlap, apart, people):
    look, box = np.array([5, 0], np.float32), np.array([0, 0, 50, 100])
    first = Tracklet("a", look, 5, 5, times=[0, 10], boxes=[box])
    second = Tracklet("a", look, 5, 5, times=[10 - overlap, 20], boxes=[box + np.array([apart, 0] * 2)])
    assert len(link([first, second], Rule.of(quick))) == people


@pytest.mark.parametrize(("crops", "groups"), [(3, [[0, 1, 2, 3], [4]]), (20, [[0, 1], [2, 3, 4]])])
def test_a_brief_double_does_not_keep_the_halves_of_a_person_apart(quick, crops, groups):
    """All five look alike. The last is seen beside the first, and is most like the third and the fourth."""
    looks = np.array([[1, 0], [1, 0], [0.98, 0.2], [0.98, 0.2], [0.98, 0.2]], np.float32)
    starts, places, weights = (0, 20, 40, 60, 2), (0, 0, 0, 0, 400), (20, 20, 20, 20, crops)
    tracklets = [
        Tracklet("a", n * look, n, n, times=[start, start + 5], boxes=[np.array([left, 0, left + 50, 100])])
        for look, start, left, n in zip(looks, starts, places, weights, strict=True)
    ]
    assert link(tracklets, Rule.of(quick)) == groups
