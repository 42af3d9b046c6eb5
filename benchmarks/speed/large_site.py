"""Time and memory of a site with a million generated tracklets, and of watching for a simulated day.

python -m benchmarks.speed.large_site [TRACKLETS]

Ten tracklets make a person. They are stored with their true people and a token thumbnail, and a new process then opens
the site, searches it, and links 1,000 more, of which half show known people. The day is of rendered people who pass one
camera for a tenth of the time, with the renderer's boxes and one frame a second.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import reid_zoo
from reid_zoo.data.rendering import passers_by
from reid_zoo.data.scene import Walk, scene
from reid_zoo.io.frames import Frame
from reid_zoo.matching.tracklet import Thumbnail, Tracklet
from reid_zoo.site.adding import add_tracklets
from reid_zoo.site.watching import Watcher
from reid_zoo.tracking.detectors import PersonDetector
from reid_zoo.tracking.loop import rule_for
from reid_zoo.tracking.recording import Recording

CAMERAS, BATCH, EACH = 20, 1000, 10


def recording(camera, people, dimensions, rng):
    """Three at a time, for a second each."""
    tracklets = []
    for number, person in enumerate(people):
        look = np.random.default_rng(person).standard_normal(dimensions, np.float32)
        look += 0.4 * rng.standard_normal(dimensions, np.float32)
        one = Tracklet(
            str(camera), 5 * look / np.linalg.norm(look), 5, 5, thumbnails=[Thumbnail(1, 0, b"")], moved=True
        )
        for frame in (1, 2):
            one.extend(
                number // 3 * 5 + frame, number // 3 * 5 + frame - 1, np.array([0, 0, 50, 100]) + 300 * (number % 3), 1
            )
        tracklets.append(one)
    times = np.arange(2.0 * len(people))
    return Recording(str(camera), times, range(1, len(times) + 1), tracklets)


def fill(folder, count):
    site, rng = reid_zoo.Site(folder, reid_zoo.load()), np.random.default_rng(0)
    with site.changing(write=False) as store:
        store.connection.executemany("INSERT INTO people DEFAULT VALUES", [()] * (count // EACH))
        for number, people in enumerate(np.split(1 + rng.permutation(count) // EACH, count // BATCH)):
            new = recording(number % CAMERAS, people.tolist(), site.model.dimensions, rng)
            store.put_tracklets(store.add_recording(new, None), dict(zip(new.tracklets, people.tolist(), strict=True)))


def timed(title, work):
    start, result = time.perf_counter(), work()
    print(f"{title} | {time.perf_counter() - start:.2f} s | {peak():.2f} GB so far", flush=True)
    return result


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def use(folder, count):
    site, queries = reid_zoo.Site(folder), passers_by(2)
    timed("The first search, which reads the embeddings", lambda: site.search(queries[0]))
    timed("A search", lambda: site.search(queries[1]))
    people = [*range(1, BATCH // 2 + 1), *range(count + 1, count + BATCH // 2 + 1)]
    new = recording(0, people, site.model.dimensions, np.random.default_rng(1))

    def add():
        with site.changing() as store:
            return add_tracklets(store, site.index, rule_for(site.model), {store.add_recording(new, None): new})

    found = list(timed(f"Adding {BATCH}", add).values())
    print(f"{np.equal(found, people)[: BATCH // 2].mean():.1%} of the known people are recognised")


def day(folder):
    boxes = []
    watcher = Watcher(reid_zoo.Site(folder, "mini-mixed"), "door", PersonDetector(lambda _: boxes.pop()), 1)
    for minute in range(24 * 60):
        for second, (frame, rows) in enumerate(scene([Walk(minute % 50, 0, 6, 100, 300)], range(60))):
            boxes.append(np.c_[rows[:, 1:3], rows[:, 1:3] + rows[:, 3:]])
            watcher.update([Frame(0, 1.8e9 + 60 * minute + second, frame)])
        if minute % 360 == 359 or minute == 59:
            print(f"After {(minute + 1) // 60} hours of watching | {1000 * peak():.0f} MB", flush=True)


def main(count="1000000"):
    with tempfile.TemporaryDirectory() as folder:
        for work, arguments in (
            (fill, (Path(folder, "a"), int(count))),
            (use, (Path(folder, "a"), int(count))),
            (day, (Path(folder, "b"),)),
        ):
            (process := multiprocessing.get_context("spawn").Process(target=work, args=arguments)).start()
            process.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
