"""The live tracker, on rendered frames."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from footage import Hues, boxed

import reid_zoo
from reid_zoo.data.scene import Walk, scene
from reid_zoo.io.detections import box_iou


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


@pytest.mark.parametrize("times", [[0, 0, 0, 0, 1, 1], [0, 5, 10]])
def test_the_tracker_works_with_coarse_and_slow_clocks(quick, times):
    assert live(reid_zoo.Tracker(quick), [Walk(0, 0, 20)], times) == {0: [-1, 1]}


def test_the_tracker_recognises_forgets_and_never_reuses_a_number(quick):
    tracker, times = reid_zoo.Tracker(quick, forget_after=60), np.arange(15) / 5
    assert live(tracker, [Walk(0, 0, 3, 0, 200), Walk(1, 1, 3, 400, 300)], times) == {0: [-1, 1], 1: [-1, 2]}
    tracker = reid_zoo.Tracker.load(tracker.save("site.tracker"), quick)
    assert not Path("site.tracker").stat().st_mode & 0o077
    with pytest.raises(ValueError, match="needs a new `Tracker`"):
        reid_zoo.Tracker.load("site.tracker", reid_zoo.wrap(Hues(), (64, 32)))
    assert live(tracker, [Walk(1, 5000, 5003, 0, 200), Walk(2, 5001, 5003, 400, 300)], 5000 + times, "hall") == {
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
    assert (len(tracker), max(len(t.boxes) for c in tracker._cameras.values() for t in c.loop.open)) == (2, 2)


@pytest.mark.parametrize("wrong", [lambda n, time: time + 1.8e9 * (n >= 10), lambda n, time: time * (n != 10)])
def test_one_cameras_clock_leaves_the_others_untouched(quick, wrong):
    tracker, numbers = reid_zoo.Tracker(quick, forget_after=60), set()
    door, hall = (scene([Walk(person, 5000, 5006)], 5000 + np.arange(20) / 5) for person in range(2))
    live(tracker, [Walk(2, 0, 2, 0, 50)], np.arange(10) / 5, "yard")
    for n, ((first, boxes), (second, others)) in enumerate(zip(door, hall, strict=True)):
        tracker.update(first, boxed(boxes).boxes, "door", wrong(n, 5000 + n / 5), color="rgb")
        numbers |= {*tracker.update(second, boxed(others).boxes, "hall", 5000 + n / 5, color="rgb")}
    assert numbers == {-1, 3}
    assert live(tracker, [Walk(2, 3, 6)], 3 + np.arange(10) / 5, "yard")[2][-1] == 1


def test_frames_that_come_swapped_in_pairs_get_numbers(quick):
    assert live(reid_zoo.Tracker(quick), [Walk(0, 0, 6)], [(n ^ 1) / 5 for n in range(20)]) == {0: [-1, 1]}


def test_a_known_person_is_numbered_in_the_second_frame_and_a_new_one_in_the_third(quick):
    tracker = reid_zoo.Tracker(quick)
    for camera, expected in (("door", [-1, -1, 1, 1]), ("hall", [-1, 1, 1, 1])):
        frames = enumerate(scene([Walk(0, 0, 6)], np.arange(4) / 5))
        assert [
            tracker.update(frame, boxed(rows).boxes, camera, n / 5, color="rgb")[0] for n, (frame, rows) in frames
        ] == expected


def test_the_tracker_detects_too(quick):
    tracker, walks = reid_zoo.Tracker(quick), [Walk(0, 0, 3, 30, 100), Walk(1, 0, 3, 380, 300)]
    for n, (frame, rows) in enumerate(scene(walks, np.arange(6) / 5)):
        found, truth = tracker.track(frame[..., ::-1], camera="door", time=n / 5), boxed(rows)
    assert sorted(found.people) == [1, 2]
    assert sorted(box_iou(found.boxes, truth.boxes).argmax(axis=1)) == [0, 1]


@pytest.mark.parametrize(("other", "kept"), [(Walk(1, 0, 4, 210, 210), [0.2, 1]), (Walk(1, 0, 4, 400, 400), [])])
def test_somebody_who_goes_behind_another_is_kept_for_a_second(quick, other, kept):
    tracker, predicted = reid_zoo.Tracker(quick, detector=lambda _: detected), []
    for step, (frame, rows) in enumerate(scene([Walk(0, 0, 4, 120, 280), other], np.arange(20) / 5)):
        truth = boxed(rows[rows[:, 0].argsort()]).boxes
        detected = truth[int(step > 8) :]
        found = tracker.track(frame, time=step / 5, color="rgb")
        if len(hidden := found[found.scores == 0]):
            assert (hidden.people.tolist(), box_iou(hidden.boxes, truth)[0, 0] > 0.9) == ([1], True)
            predicted.append((step - 8) / 5)
    assert predicted[::4] == kept
