"""Each benchmark's parser, on a generated tree in its layout."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torch

import reid_zoo
from reid_zoo.data.benchmarks import BENCHMARKS
from reid_zoo.data.benchmarks.base import Benchmark
from reid_zoo.data.samples import Protocol, Sample, paths_in, people_in
from reid_zoo.evaluation.protocols import run_protocols, summarise
from reid_zoo.io.images import read_image

PUBLISHED = [name for name, kind in BENCHMARKS.items() if issubclass(kind, Benchmark)]
TRAIN, TEST = (1, 2, 3), (4, 5, 6)


def shapes(data):
    """(valid queries, gallery size, trials) for each protocol, when all embeddings are one-hot by person."""
    protocols = data.test_protocols(range(len(data.splits)))
    person_of = {s.path: s.person for p in protocols for s in (*p.query, *p.gallery)}
    numbers = np.unique([person_of[path] for path in paths_in(protocols)], return_inverse=True)[1]
    summaries = summarise(run_protocols(protocols, torch.eye(numbers.max() + 1)[numbers]))
    assert {summary["mAP"] for summary in summaries.values()} == {1}
    for split in data.splits:
        assert split.train
        assert not set(people_in(split.train)) & {s.person for p in split.protocols for s in (*p.query, *p.gallery)}
    return [(name, s["valid_queries"], s["gallery"], s["trials"]) for name, s in summaries.items()]


def three_folders(folders, name, cameras=(1, 2), outfits=(1,)):
    sides = zip(folders, (TRAIN, TEST, TEST), strict=True)
    return [
        f"{folder}/{name.format(p=p, c=c, o=o, n=n)}"
        for n, (folder, people) in enumerate(sides)
        for p, c, o in product(people, cameras, outfits)
    ]


MARKET = three_folders(("bounding_box_train", "query", "bounding_box_test"), "{p:04}_c{c}s1_00045{n}_03.jpg")


@pytest.mark.parametrize("name", PUBLISHED)
def test_missing_data_says_where_to_get_it(name, tmp_path):
    kind = BENCHMARKS[name]
    for root in (tmp_path, None):
        with pytest.raises(FileNotFoundError) as error:
            kind(root).list_splits()
        assert all(part in str(error.value) for part in (kind.homepage, kind.terms, kind.unpacks_to, *kind.contents))


def test_market_from_any_root(touch, tmp_path, monkeypatch):
    extras = ["bounding_box_test/-1_c1s1_000401_03.jpg", "bounding_box_test/0000_c1s1_000151_01.jpg"]
    own = touch([*MARKET, *extras, "gt_bbox/0004_c1s1_001051_00.jpg"], tmp_path / "market1501/Market-1501-v15.09.15")
    monkeypatch.setenv("REID_ZOO_DATA", str(tmp_path))
    for root in (own, own.parent, tmp_path, None):
        assert shapes(BENCHMARKS["market1501"](root)) == [("general", 6, 7, 1)]


def test_labels_come_from_the_name_alone(touch, tmp_path):
    names = ["0002_c12s1_000451_03.jpg", "1488_c1s6_023021_00.jpg.jpg", "Thumbs.db", "._0002_c1s1_000451_03.jpg"]
    root = touch([*MARKET[6:], *(f"bounding_box_train/{name}" for name in names)], tmp_path / "12_c3")
    assert [(s.person, s.camera) for s in BENCHMARKS["market1501"](root).current.train] == [("2", "12"), ("1488", "1")]


def test_a_stray_image_is_named(touch):
    with pytest.raises(ValueError, match=r"holiday\.jpg"):
        BENCHMARKS["market1501"](touch([*MARKET, "query/holiday.jpg"])).list_splits()


@pytest.mark.parametrize(("name", "folder"), [("cuhk03-np", "detected"), ("cuhk03-np-labeled", "labeled")])
def test_cuhk03(name, folder, touch):
    names = three_folders(("bounding_box_train", "query", "bounding_box_test"), "{p:04}_c{c}_{n}.png")
    data = BENCHMARKS[name](touch(f"cuhk03-np/{kind}/{n}" for kind in ("detected", "labeled") for n in names))
    assert shapes(data) == [("general", 6, 6, 1)]
    assert data.folder.name == folder


@pytest.mark.parametrize(("version", "side"), [("MSMT17_V1", "{}"), ("MSMT17_V2", "mask_{}_v2")])
def test_msmt17(version, side, touch, tmp_path):
    for n, (part, images) in enumerate([("train", "train"), ("val", "train"), ("query", "test"), ("gallery", "test")]):
        lines = {f"{p:04}/{p:04}_00{n}_{c:02}_0303morning_0008_0.jpg": p for p in range(3) for c in (1, 15)}
        touch(lines, tmp_path / version / side.format(images))
        (tmp_path / version / f"list_{part}.txt").write_text("".join(f"{k} {p}\r\n" for k, p in lines.items()))
    data = BENCHMARKS["msmt17"](tmp_path)
    assert shapes(data) == [("general", 6, 6, 1)]
    assert sum(Path(s.path).is_file() for s in data.current.train) == 12
    assert {s.camera for s in data.current.train} == {"1", "15"}


def test_viper(touch):
    data = BENCHMARKS["viper"](touch(f"VIPeR/cam_{c}/{p:03}_{a}.bmp" for p in range(12) for c, a in ("a0", "b9")))
    assert shapes(data) == [("a-to-b", 6, 6, 10), ("b-to-a", 6, 6, 10)]
    assert len({tuple(people_in(split.train)) for split in data.splits}) == 10


def test_ltcc(touch):
    names = three_folders(("train", "query", "test"), "{p:03}_{o}_c{c}_00956{n}.png", (1, 11), (1, 2))
    root = touch(f"LTCC_ReID/{name}" for name in names if "/004_2" not in name)
    expected = [("clothes-changing", 8, 10, 1), ("general", 10, 10, 1), ("same-clothes", 10, 10, 1)]
    assert shapes(BENCHMARKS["ltcc"](root)) == expected


def test_prcc_single_shot_draws_one_image_a_person(touch):
    train = [f"train/{p:03}/{c}_cropped_rgb001.jpg" for p in TRAIN for c in "ABC"]
    test = [f"test/{c}/{p:03}/cropped_rgb00{n}.jpg" for p in TEST for c in "ABC" for n in range(4)]
    data = BENCHMARKS["prcc"](touch(f"prcc/rgb/{name}" for name in train + test))
    assert shapes(data) == [
        ("clothes-changing-multi-shot", 12, 12, 1),
        ("same-clothes-multi-shot", 12, 12, 1),
        ("clothes-changing-single-shot", 12, 3, 10),
        ("same-clothes-single-shot", 12, 3, 10),
    ]
    assert len({tuple(p.gallery) for p in data.current.protocols}) > 5


def test_vc_clothes(touch):
    names = three_folders(("train", "query", "gallery"), "{p:04}-{c:02}-{o:02}-0{n}.jpg", (1, 2, 3, 4))
    data = BENCHMARKS["vc-clothes"](touch(f"VC-Clothes/{name}" for name in names))
    assert shapes(data) == [("clothes-changing", 6, 6, 1), ("general", 12, 12, 1), ("same-clothes", 6, 6, 1)]
    assert {s.camera for s in data.current.protocols[0].gallery} == {"3", "4"}


def test_celeb_reid_takes_the_digit_after_the_person_as_the_camera(touch):
    root = touch(three_folders(("train", "query", "gallery"), "{p}_{c}_{n}.jpg"))
    assert shapes(data := BENCHMARKS["celeb-reid"](root)) == [("general", 6, 6, 1)]
    assert {sample.camera for sample in data.current.protocols[0].query} == {"1", "2"}


def test_own_pictures_in_markets_layout_are_not_market(cli, tiny, picture, tmp_path):
    for seed, name in enumerate(MARKET):
        picture(tmp_path / "own" / name, seed)
    printed = cli("evaluate", "mini-market1501", "--data", "market1501", "--root", "own", "--json")
    assert json.loads(printed.out)["data"] == "market-layout"
    assert "6 training images of 3 people from 2 cameras" in printed.err
    fit = ["fit", *tiny[:6], "--data", "market1501", "--data.root", "own", "--trainer.max_steps", 1]
    cli(*fit)
    assert "market1501" not in (tmp_path / "runs/ide-market-layout/version_0/model/README.md").read_text()
    for file in tmp_path.glob("own/*/*_c2*"):
        file.unlink()
    assert "from one camera" in cli(*fit, fails=True).err
    (tmp_path / "own/query").rename("elsewhere")
    assert "has no query. For pictures of your own, use --data folder" in cli(*fit, fails=True).err


def test_mars_shares_its_peoples_numbers_with_market():
    trained_on, mars = reid_zoo.load("mini-market1501").record.trained_on, BENCHMARKS["mars"]()
    seen, unseen = ([Protocol("general", [Sample("", person)], [])] for person in ("2", "1"))
    assert [mars.shows_trained_people(protocols, trained_on) for protocols in (seen, unseen)] == [True, False]


def test_prid2011_keeps_long_tracks_and_follows_the_official_splits(touch):
    lengths = {1: 28, 2: 27, 3: 30, 4: 28, 10: 28, 201: 28}
    names = [f"multi_shot/cam_{c}/person_{p:04}/{n:04}.png" for p in lengths for c in "ab" for n in range(lengths[p])]
    root = touch(names)
    scipy.io.savemat(root / "train_test_splits_prid.mat", {"ls_set": [[4, 2, 1, 3], [1, 2, 3, 4]]})
    data = BENCHMARKS["prid2011"](root)
    assert shapes(data) == [("multi-shot-4", 2, 2, 2)]
    assert people_in(data.current.protocols[0].query) == ["10", "3"]
    scipy.io.savemat(root / "train_test_splits_prid.mat", {"ls_set": [range(1, 9)]})
    with pytest.raises(ValueError, match="divides 8 people, but 5"):
        data.list_splits()


def test_prid2011_single_shot(touch):
    root = touch(f"single_shot/cam_{c}/person_{p + 1:04}.png" for c, n in (("a", 385), ("b", 749)) for p in range(n))
    assert shapes(BENCHMARKS["prid2011-single-shot"](root)) == [("single-shot", 100, 649, 10)]


def test_ilids_vid(touch):
    frames = product((1, 2), (1, 2, 5, 9), range(3))
    splits = "train-test people splits/train_test_splits_ilidsvid.mat"
    root = touch([splits, *(f"i-LIDS-VID/sequences/cam{c}/person{p:03}/cam{c}_{n}.png" for c, p, n in frames)])
    with pytest.raises(ValueError, match=r"ilidsvid\.mat"):
        BENCHMARKS["ilids-vid"](root).list_splits()
    scipy.io.savemat(root / splits, {"ls_set": [[3, 1, 2, 4]]})
    data = BENCHMARKS["ilids-vid"](root)
    assert shapes(data) == [("multi-shot-4", 2, 2, 1)]
    assert people_in(data.current.train) == ["2", "9"]


def test_mars_keeps_queries_in_the_gallery(touch, tmp_path):
    info = touch(["info/query_IDX.mat"]) / "info"
    for side, tracks in (("train", [(1, 1), (3, 2)]), ("test", [(-1, 1), (0, 1), (2, 1), (2, 2), (2, 2), (4, 1)])):
        names = [f"{p:0>4}C{c}T{t:04}F{f:03}.jpg" for t, (p, c) in enumerate(tracks) for f in (1, 2)]
        touch((f"{name[:4]}/{name}" for name in names), tmp_path / f"bbox_{side}")
        (info / f"{side}_name.txt").write_text("\n".join(names))
        table = [(2 * t + 1, 2 * t + 2, *track) for t, track in enumerate(tracks)]
        scipy.io.savemat(info / f"tracks_{side}_info.mat", {f"track_{side}_info": table})
    scipy.io.savemat(info / "query_IDX.mat", {"query_IDX": [[3, 4]]})
    data = BENCHMARKS["mars"](tmp_path)
    assert shapes(data) == [("general", 2, 5, 1)]
    assert all(Path(path).is_file() for path in paths_in(data.current.protocols))


def test_ward(touch):
    root = touch(f"WARD/{p:04}{c:04}{f:04}.png" for p, c, f in product(range(1, 9), (1, 2, 3), (1, 2)))
    assert shapes(BENCHMARKS["ward"](root)) == [("general", 12, 12, 10)]


def test_synthetic_is_seeded(tmp_path):
    first, again, other = (
        BENCHMARKS["synthetic"](tmp_path / str(n), people=4, frames=2, seed=seed) for n, seed in enumerate((0, 0, 1))
    )
    pictures = [[Path(path).read_bytes() for path in data.truth().paths] for data in (first, again, other)]
    assert pictures[0] == pictures[1] != pictures[2]
    assert [row[:2] for row in shapes(first)] == [
        (name, 12) for name in ("clothes-changing", "general", "same-clothes", "general-tracks")
    ]


def test_synthetic_truth_fits_the_pictures():
    truth = BENCHMARKS["synthetic"](people=16, frames=2).truth()
    assert read_image(truth.paths[0]).size[::-1] == truth.masks.shape[1:]
    x, y = truth.joints.astype(int).transpose(2, 0, 1)
    assert truth.masks[np.arange(len(x))[:, None], y, x].mean() > 0.98
    left_minus_right = truth.joints[:, 5, 0] - truth.joints[:, 6, 0]
    assert (np.sign(left_minus_right) == np.sign(np.cos(np.radians(truth.yaw)))).all()
    assert np.histogram(truth.yaw, 8, (-180, 180))[0].min() > 0
