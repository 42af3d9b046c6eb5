"""A site that lasts: adding, searching, correcting and forgetting. All footage is rendered."""

import base64
import csv
import io
import json
import multiprocessing
import re
import resource
import shutil
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from footage import filmed, person_crop, route
from PIL import Image
from test_search import Page

import reid_zoo
from reid_zoo.data.benchmarks import LabelTable
from reid_zoo.data.scene import Walk, scene
from reid_zoo.io.detections import Detections
from reid_zoo.tracking.hub_detector import HubDetector

MONDAY = datetime(2027, 1, 4, 8)


def add(site, name, walks, seconds, camera="door", **options):
    video, boxes = filmed(name, walks, seconds)
    return site.add({camera: video}, {camera: boxes}, **options)


def table(file):
    return list(csv.DictReader(Path(file).read_text().splitlines()))


@pytest.fixture
def site(quick):
    """People 1 and 2 pass the door together, and 1 and 3 the hall."""
    site = add(
        reid_zoo.Site("site", quick), "0800.mp4", [Walk(0, 0, 3, 0, 100), Walk(1, 1, 3, 400, 300)], 4, start=MONDAY
    )
    return add(
        site,
        "hall.mp4",
        [Walk(0, 0, 2, 50, 100), Walk(2, 8, 10, 400, 300)],
        10,
        "hall",
        start=MONDAY + timedelta(days=1),
    )


def test_days_are_added_and_numbers_last(site, quick, caplog):
    assert route(site) == [(1, "door"), (2, "door"), (1, "hall"), (3, "hall")]
    again, before = reid_zoo.Site("site", quick), site.boxes["door"]
    add(again, "0900.mp4", [Walk(3, 0, 2), Walk(1, 2, 4, 400, 300)], 4, start="2027-01-04T09:00")
    assert (site.people, [v.person for v in site.visits if v.start.hour == 9]) == ([1, 2, 3, 4], [2, 4])
    after = site.boxes["door"]
    np.testing.assert_array_equal(after[: len(before)], before)
    assert after[len(before), :2].tolist() == [21, 4]
    assert len(np.loadtxt("site/door.txt", delimiter=",")) == len(after)
    row = next(row for row in table("site/people.csv") if row["person"] == "2")
    assert [*row.values()] == ["2", "", "door", "2027-01-04T08:00:01.000", "2027-01-04T09:00:03.800", "3.600", "2"]
    assert "2027-01-04 09:00:02" in Page("site/index.html").text
    assert not any(path.stat().st_mode & 0o077 for path in (Path("site"), *Path("site").rglob("*")))

    visits = site.visits
    shutil.move("0900.mp4", "moved.mp4")
    assert (site.add({"door": "moved.mp4"}).visits, "added before" in caplog.text) == (visits, True)
    with pytest.raises(ValueError, match="needs its start time"):
        add(site, "1000.mp4", [Walk(0, 0, 1)], 1)


def test_a_walk_across_files_is_one_visit(quick):
    files = [filmed("a.mp4", [Walk(0, 0, 4)], 2), filmed("b.mp4", [Walk(0, -2, 2)], 2)]
    together = reid_zoo.track({"door": [video for video, _ in files]}, {"door": [boxes for _, boxes in files]}, quick)
    apart = reid_zoo.Site(model=quick)
    for video, boxes in files:
        apart.add({"door": video}, {"door": boxes})
    assert together.visits == apart.visits == [(1, "door", 0, pytest.approx(3.8))]
    assert together.boxes["door"][:, 0].tolist() == list(range(1, 21))


def test_corrections_outlast_later_runs(site):
    new = site.split(1, site.tracklets(1)[1:])
    assert (new, site.merge(3, 2), site.resolve(3), site.people) == (4, 2, 2, [1, 2, 4])
    site.name(3, "=<b>Grace")
    add(site, "0900.mp4", [Walk(0, 0, 2), Walk(2, 2, 4, 400, 300), Walk(1, 5, 7)], 7, start=MONDAY + timedelta(hours=1))
    assert (site.people, site.names) == ([1, 2, 4], {2: "=<b>Grace"})
    assert ("'=<b>Grace" in Path("site/people.csv").read_text(), "2 =<b>Grace" in Page("site/index.html").text) == (
        True,
        True,
    )
    site.ignore(2)
    add(site, "1000.mp4", [Walk(1, 0, 2)], 2, start=MONDAY + timedelta(hours=2))
    assert (site.people, {visit.person for visit in site.visits}, site.names) == ([1, 4], {1, 4}, {})
    assert 2 not in [hit.person for hit in site.search(person_crop(1))[0]]
    site.ignore(2, False)
    assert max(visit.start.hour for visit in site.visits) == 9
    for mistake, message in (
        (lambda: site.merge(1, 9), "no person 9"),
        (lambda: site.split(1, [99]), "99"),
        (lambda: site.split(4, site.tracklets(4)), "not all"),
    ):
        with pytest.raises(ValueError, match=message):
            mistake()


def test_search_by_crop_photo_and_number(site):
    (hits,) = site.search(person_crop(2))
    assert [(hit.person, hit.accepted) for hit in hits][:1] == [(3, True)]
    assert (len(hits), hits[1].accepted, hits[0].visits[0].camera) == (3, False, "hall")
    assert Image.open(io.BytesIO(hits[0].pictures[0])).size == (64, 128)
    assert [hit.accepted for hit in site.search(person_crop(3), k=2)[0]] == [False, False]
    assert {hit.person for hit in site.search(person=1)[0]} == {2, 3}
    with pytest.raises(ValueError, match="Nobody was found"):
        site.search(np.full((400, 600, 3), 90, np.uint8))


def test_people_are_corrected_without_importing_torch(site, python):
    actions = [[], ["merge", "2", "3"], ["export", "table"], ["forget", "1"]]
    program = f"for action in {actions}: main(['people', {str(site.folder)!r}, *action])"
    output = python("-c", f"import sys; from reid_zoo.cli.main import main\n{program}\nprint('torch' in sys.modules)")
    assert (output.split()[-1], site.people) == ("False", [2])


def test_the_commands(cli):
    door, hall = (
        filmed("a.mp4", [Walk(0, 0, 3, 20, 100), Walk(1, 0, 3, 400, 300)], 3),
        filmed("b.mp4", [Walk(1, 0, 3, 100, 300)], 3),
    )
    mini = reid_zoo.load("mini-mixed")
    mini.threshold += 0.01
    cli(
        "track",
        f"door={door[0]}",
        "-o",
        "found",
        "--start",
        "2027-01-04 08:00",
        "-m",
        mini.save_pretrained("mine"),
        "--save-crops",
    )
    shutil.rmtree("mine")
    assert "--append" in cli("track", hall[0], "-o", "found", fails=True).err
    assert "rebuild" in cli("track", hall[0], "-o", "found", "--append", "-m", "mini-market1501", fails=True).err
    cli("track", f"hall={hall[0]}", "-o", "found", "--append", "--save-crops", "--save-videos")
    people = json.loads(cli("people", "found", "--json").out)["people"]
    both = next(one for one in people if len(one["visits"]) == 2)
    assert (len(people), both["visits"][0]["start"], both["visits"][1]["start"]) == (
        2,
        "2027-01-04T08:00:00",
        pytest.approx(0, abs=0.5),
    )
    owners = {row["tracklet"]: int(row["person"]) for row in table("found/tracklets.csv")}
    assert {owners[folder.name] for folder in Path("found/crops/hall").iterdir()} == {both["person"]}
    assert {"./door.tracked.mp4", "./hall.tracked.mp4"} < set(Page("found/index.html").sources)

    Image.fromarray(next(scene([Walk(1, 0, 3, 30, 30), Walk(0, 0, 3, 300, 300)], [0]))[0]).save("photo.png")
    for where, order in (("found", [both["person"], 3 - both["person"]]), (hall[0], [1, 1])):
        queries = json.loads(cli("search", "photo.png", where, "--json", "--overwrite").out)["queries"]
        assert ([query["matches"][0]["person"] for query in queries], queries[0]["matches"][0]["accepted"]) == (
            order,
            True,
        )
    assert len(json.loads(cli("search", "photo.png", "found/crops", "--json", "--overwrite").out)["queries"]) == 2
    assert "door 2027-01-04 08:00:00" in cli("search", 1, "found", "--overwrite").out

    cli("people", "found", "name", 1, "Ada")
    cli("people", "found", "split", both["person"], both["tracklets"][-1])
    cli("people", "found", "export", "labelled")
    assert {row["person"]: row["labelled_by"] for row in table("labelled/labels.csv")} == {
        "1": "model",
        "2": "model",
        "3": "user",
    } | {str(both["person"]): "user"}
    assert len(LabelTable("labelled/labels.csv", test_fraction=0).current.train) == len(table("labelled/labels.csv"))
    cli("adapt", "found", "-m", "mini-mixed", "-o", "adapted")
    assert reid_zoo.load("adapted").cameras == ["door", "hall"]
    cli("people", "found", "rebuild", "mini-market1501")
    assert reid_zoo.Site("found").model.title == "mini-market1501"
    assert reid_zoo.Site("found").search(person_crop(0))[0][0].person == 3 - both["person"]
    cli("people", "found", "merge", 3, both["person"])
    assert re.search(r"1\s+Ada", cli("people", "found").out)
    said = cli("people", "found", "forget", 3).err
    assert ("hall.tracked.mp4 may still" in said, "labelled may still" in said) == (True, True)
    assert "no site in" in cli("people", "nowhere", fails=True).err


def traces_of(folder, person):
    """Pieces of the bytes that are this person's alone."""
    with sqlite3.connect(f"{folder}/site.db") as connection:
        own = "WHERE tracklet IN (SELECT id FROM tracklets WHERE person = ?)"
        index = connection.execute(f"SELECT mean, boxes FROM looks {own}", (person,)).fetchall()
        jpegs = [jpeg for (jpeg,) in connection.execute(f"SELECT jpeg FROM thumbnails {own}", (person,))]
    connection.close()
    middles = [blob[len(blob) // 2 :][:48] for blob in (*jpegs, *(blob for row in index for blob in row))]
    return [*middles, *(base64.b64encode(jpeg)[len(jpeg) // 2 * 4 // 3 :][:64] for jpeg in jpegs)]


def holders(folder, traces):
    return {
        file.name for file in Path(folder).rglob("*") if file.is_file() and any(t in file.read_bytes() for t in traces)
    }


def test_no_byte_of_a_forgotten_person_remains(site):
    site.name(2, "Grace Hopper")
    site.write(crops=True, videos=True)
    theirs = Path("site/crops/door", str(site.tracklets(2)[0]))
    traces = [b"Grace Hopper", *traces_of("site", 2), *(file.read_bytes()[-200:] for file in theirs.iterdir())]
    shutil.move(min(theirs.iterdir()), "site/crops/sorted.jpg")
    assert {"site.db", "index.html", "people.csv", "sorted.jpg"} < holders("site", traces)
    reader = sqlite3.connect("site/site.db")  # which keeps the journal alive
    reader.execute("SELECT * FROM people").fetchall()
    site.name(1, "Ada")
    assert site.forget(2) == [Path("site/door.tracked.mp4").absolute()]
    assert (holders("site", traces), site.people, theirs.exists()) == (set(), [1, 3], False)
    assert set(np.loadtxt("site/door.txt", delimiter=",")[:, 1]) == {1}
    reader.close()
    assert add(site, "0900.mp4", [Walk(1, 0, 2)], 2, start=MONDAY + timedelta(hours=1)).people == [1, 3, 4]


def test_everything_before_a_date_is_forgotten(site):
    assert (site.forget(before=MONDAY), len(site.visits)) == ([], 4)
    site.forget(before=datetime(2027, 1, 5))
    assert route(site) == [(1, "hall"), (3, "hall")]
    assert [row["camera"] for row in table("site/visits.csv")] == ["hall", "hall"]


def test_forgetting_empties_the_cache_of_boxes(quick, monkeypatch):
    monkeypatch.setenv("REID_ZOO_CACHE", "cache")
    monkeypatch.setattr(HubDetector, "__call__", lambda *_: Detections.of([100, 50, 164, 178]))
    site = reid_zoo.track(filmed("a.mp4", [Walk(0, 0, 4, 100, 100)], 4)[0], model=quick, detector="org/name")
    assert len(list(Path("cache").rglob("*.jsonl"))) == 1
    site.forget(1)
    assert not list(Path("cache").rglob("*.jsonl"))


def test_files_of_the_user_stay(site, caplog):
    Path("site/door.txt").write_text("corrected")
    Path("site/notes.txt").write_text("mine")
    assert Path("site/door.txt").absolute() in site.forget(2)
    site.name(1, "Ada")
    assert [Path("site", name).read_text() for name in ("door.txt", "notes.txt")] == ["corrected", "mine"]
    assert "door.txt is yours" in caplog.text


def test_other_files_and_later_formats_are_refused(site):
    with sqlite3.connect("site/site.db") as connection:
        connection.execute("PRAGMA user_version = 2")
    connection.close()
    with pytest.raises(ValueError, match="format version 2"):
        reid_zoo.Site("site")
    Path("site/site.db").write_text("not a database" * 100)
    with pytest.raises(ValueError, match=r"site\.db is not a site"):
        reid_zoo.Site("site")


@pytest.mark.parametrize("seed", range(3))
def test_a_killed_writer_loses_nothing_and_readers_work_beside_it(site, quick, seed):
    files, before = [filmed(f"{n}.mp4", [Walk(n % 3, 0, 1, 10 * n, 200)], 1) for n in range(12)], site.visits

    def write():
        for n, (video, boxes) in enumerate(files):
            site.add({"yard": video}, {"yard": boxes}, MONDAY + timedelta(hours=n))

    for delay in np.random.default_rng(seed).uniform(0.02, 0.3, 4):
        (writer := multiprocessing.get_context("fork").Process(target=write)).start()
        time.sleep(delay)
        seen = site.visits
        writer.kill()
        writer.join()
        assert set(before) <= set(seen) <= set(before := reid_zoo.Site("site", quick).visits)
    write()
    site.write()
    drafts = list(Path("site").glob(".partial*/new"))  # a scratch folder without one stays for a minute
    assert (len(site.visits), len(table("site/visits.csv")), drafts) == (16, 16, [])


def test_a_full_disk_loses_nothing(site):
    video, boxes = filmed("a.mp4", [Walk(3, 0, 2)], 2)
    before = site.visits

    def write():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
        with pytest.raises(OSError, match="What was added before is safe"):
            site.add(video, boxes)

    (writer := multiprocessing.get_context("fork").Process(target=write)).start()
    writer.join(60)
    assert (writer.exitcode, site.visits) == (0, before)


def test_executors_and_a_dask_cluster_give_the_same_people(cli):
    from distributed import LocalCluster

    videos = [filmed(f"{n}.mp4", [Walk(n, 0, 2, 20, 100), Walk(2, 0, 2, 400, 300)], 2)[0] for n in range(2)]
    alone = reid_zoo.track(videos, model="mini-mixed")
    with ThreadPoolExecutor(2) as pool:
        assert reid_zoo.Site(model="mini-mixed").add(videos, executor=pool).visits == alone.visits
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        cli("track", *videos, "-m", "mini-mixed", "--scheduler", cluster.scheduler_address)
    assert (reid_zoo.Site("tracks").visits, len(alone.people)) == (alone.visits, 3)
