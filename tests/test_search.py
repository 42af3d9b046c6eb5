"""Galleries, boxes and pages."""

import json
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F

import reid_zoo
from reid_zoo import Gallery
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.data.samples import grouped, paths_in
from reid_zoo.models.ide.network import IDE
from reid_zoo.reports.review import Review
from reid_zoo.search.gallery import Match


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(Path(file).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("seed", range(3))
def test_search_equals_sorting_through_any_adding_and_removing(model, seed, monkeypatch):
    monkeypatch.setattr("reid_zoo.matching.index.BLOCK_ROWS", 16)
    monkeypatch.setattr("reid_zoo.matching.index.OPEN_ROWS", 4)
    rng, gallery, entries = np.random.default_rng(seed), Gallery(model), []
    for name, count in zip(rng.choice(list("abcdef"), 20), rng.choice([1, 2, 40], 20), strict=True):
        if name in gallery and rng.random() < 0.4:
            assert gallery.remove(name) == sum(n == name for n, _ in entries)
            entries = [entry for entry in entries if entry[0] != name]
        else:
            gallery.add(name, rows := torch.randn(count, model.dimensions))
            entries += [(name, row.clone()) for row in rows]
            rows.zero_()  # the gallery has its own copy
    queries = torch.randn(3, model.dimensions)
    expected = model.distance(queries, torch.stack([row for _, row in entries])).topk(20, largest=False)
    for version in (gallery, Gallery.load(gallery.save("saved.gallery"), model)):
        found = version.search(queries, 20)
        assert [[m.name for m in row] for row in found] == [[entries[n][0] for n in row] for row in expected.indices]
        torch.testing.assert_close(torch.tensor([[m.distance for m in row] for row in found]), expected.values)


def test_crops_tracks_and_sources(model, people_folder):
    root, gallery = people_folder(), Gallery(model)
    assert gallery.search(root / "person 0/0.png") == [[]]
    gallery.add("zoë", root / "person 0")
    gallery.add("track", root / "person 1", track=True)
    assert (len(gallery), gallery.names) == (4, ["zoë", "track"])
    assert gallery.search(root / "person 1", 1, track=True) == [
        [Match("track", 0, str(root / "person 1/1.png"), False)]
    ]
    assert gallery.remove("zoë", root / "person 0/2.png") == 1
    assert len(gallery.search(root / "person 0/2.png", 100)[0]) == 3
    with pytest.raises(KeyError, match="no 'ada'"):
        gallery.remove("ada")
    with pytest.raises(ValueError, match="no threshold"):
        gallery.identify(root)
    for name, images in (("unknown", root), (["a", "b"], root), ("a", []), ("a", torch.zeros(1, model.dimensions))):
        with pytest.raises(ValueError, match=r"name|zeros"):
            gallery.add(name, images)
    assert len(gallery) == 3


def test_a_gallery_refuses_other_models_and_damaged_files(model, picture):
    gallery = Gallery(model)
    gallery.add("ada", picture())
    file = gallery.save("saved.gallery")
    with pytest.raises(FileExistsError):
        Gallery(model).save(file)
    model.threshold = 0.5
    assert Gallery.load(file, reid_zoo.load(model.save_pretrained("same"))).identify(picture()) == ["ada"]
    with pytest.raises(ValueError, match="another model"):
        Gallery.load(file, IDE("test_resnet.r160_in1k", (64, 32)))
    for content in (file.read_bytes()[:-9], b"<html>", Path("same/model.safetensors").read_bytes()):
        file.write_bytes(content)
        with pytest.raises(ValueError, match=r"saved\.gallery is not a gallery"):
            Gallery.load(file, model)
    assert len(Gallery.load(Gallery(model).save(file, overwrite=True), model)) == 0


def test_a_gallery_of_format_1_opens():
    """Written here as that format is, with the identity that it gives this model."""
    entries = torch.tensor(list(b'{"names": ["ada"], "sources": [null]}'), dtype=torch.uint8)
    identity = "311e0752db0881c0af1a4d35152cb6bc65dc1f44514cd7e340f12f09a5ae3fb3"
    about = {"gallery_format": "1", "model_name": "pose", "model": identity}
    safetensors.torch.save_file({"block0": torch.ones(1, 34), "entries": entries}, "old.gallery", about)
    assert Gallery.load("old.gallery", reid_zoo.load("pose")).search(torch.ones(1, 34)) == [
        [Match("ada", 0, None, False)]
    ]


def test_a_sixth_person_is_unknown():
    samples = [s for s in Synthetic(people=16, frames=2).current.train if s.outfit == "0"]
    *enrolled, stranger = list(grouped(samples, lambda s: s.person).values())[:6]
    gallery = Gallery(reid_zoo.load())
    for person in enrolled:
        gallery.add(person[0].person, [s.path for s in person[1:]])
    assert gallery.identify([person[0].path for person in enrolled]) == gallery.names
    assert set(gallery.identify([s.path for s in stranger])) == {"unknown"}
    assert gallery.identify(torch.zeros(1, gallery.model.dimensions)) == ["unknown"]


def test_a_large_gallery_accepts_only_what_is_very_near_or_stands_out(model):
    model.threshold, model.record.calibration = 1.0, {"slope": 0.1}
    axes, answers = torch.eye(model.dimensions), []
    for nearest, others in ((0.65, 0.66), (0.9, 0.95), (0.9, 1.15), (1.05, 1.9)):  # among 1,000 the limit is 0.7
        gallery = Gallery(model)
        gallery.add("ada", axes[:1] + nearest * axes[1])
        gallery.add([str(n) for n in range(999)], (axes[0] + others * axes[2]).expand(999, -1))
        answers += gallery.identify(axes[:1])
    assert answers == ["ada", "unknown", "ada", "unknown"]


def test_a_gallery_ranks_by_its_models_own_distance(picture):
    gallery, crops = Gallery(reid_zoo.load("mcm")), [picture(seed=n) for n in range(3)]
    gallery.add(list("abc"), crops)
    expected = gallery.model.distance(gallery.model.embed(crops[1:2]), gallery.model.embed(crops))[0].sort().values
    assert [match.distance for match in gallery.search(crops[1])[0]] == pytest.approx(expected.tolist(), abs=1e-2)


def test_boxes_stay_aligned(model, picture):
    image = picture(size=(640, 480))
    rgb = np.asarray(image)
    boxes = [[-5, -5, 40, 90], [10, 10, 10, 50], [700, 0, 750, 90], [300, 200, 100, 50], [0, 0, np.nan, 9]]
    rows = model.embed_boxes(rgb[..., ::-1], [*boxes, [599.8, 400.2, np.inf, 1e9]])
    torch.testing.assert_close(rows[[0, 5]], model.embed([rgb[:90, :40], rgb[400:, 600:]]))
    assert not rows[1:5].any()
    for same in (model.embed_boxes(rgb, torch.tensor(boxes), color="rgb"), model.embed_boxes(image, np.array(boxes))):
        assert F.cosine_similarity(same[:1], rows[:1]) > 0.99999
    assert model.embed_boxes(rgb, []).shape == model.embed_boxes(rgb, np.empty((0, 4))).shape == (0, model.dimensions)
    for frame, bad, color in ((rgb, [[0, 0, 9, 9, 0.8]], "bgr"), (rgb / 255, boxes, "bgr"), (rgb, boxes, "hsv")):
        with pytest.raises(ValueError, match=r"Expected|must be"):
            model.embed_boxes(frame, bad, color)


def test_other_box_formats_are_taken_or_named(model, picture):
    frame = np.asarray(picture(size=(640, 480)))
    wanted = model.embed_boxes(frame, [[300, 200, 360, 340]])
    for form, box in (("xywh", [300, 200, 60, 140]), ("cxcywh", [330, 270, 60, 140])):
        assert torch.equal(model.embed_boxes(frame, [box], format=form), wanted)
    with pytest.warns(UserWarning, match='format="xywh"'):
        model.embed_boxes(frame, [[300, 200, 60, 140]])
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.embed_boxes(frame, [[0.4, 0.4, 0.6, 1.01]])


def test_bgr_and_grey_arrays_work_wherever_arrays_go_in(model, picture):
    rgb, grey, gallery = np.asarray(picture()), picture().convert("L"), Gallery(model)
    bgr, wanted = rgb[..., ::-1].copy(), model.embed(rgb)
    torch.testing.assert_close(model.embed(bgr, color="bgr"), wanted)
    torch.testing.assert_close(model.embed(torch.from_numpy(bgr).permute(2, 0, 1)[None], color="bgr"), wanted)
    torch.testing.assert_close(model.embed_tracks([[bgr]], color="bgr"), wanted)
    torch.testing.assert_close(model.embed(picture(), color="bgr"), wanted)  # it knows its own order
    gallery.add("ada", bgr, color="bgr")
    assert max(gallery.search(rgb)[0][0].distance, gallery.search(bgr, color="bgr")[0][0].distance) < 1e-5
    cvsl, sdalf = reid_zoo.load("cvsl-market1501"), reid_zoo.load("sdalf")
    for call in (cvsl.inspect, cvsl.pose.estimate, sdalf.embed):
        torch.testing.assert_close(call(bgr, color="bgr"), call(rgb))
    for array in (np.asarray(grey), np.asarray(grey)[..., None]):
        torch.testing.assert_close(model.embed(array), model.embed(grey))
        torch.testing.assert_close(model.embed_boxes(array, [[0, 0, 24, 48]]), model.embed(grey))


def test_search_prints_matches_and_writes_a_page_in_which_names_are_text(cli, model, people_folder, picture):
    root, name = people_folder(), '<script>"&[bold]'
    picture(root / name / "<b onload=x>.png", seed=9)
    picture(Path("query.png"), seed=9)
    model.threshold = 1e-4
    options = ["-m", model.save_pretrained("saved"), "-k", 3]
    assert name in cli("search", "query.png", root, *options, "--save-gallery", "people.gallery").out
    page = Page("search.html")
    assert (name in page.text, "<b onload=x>.png" in page.text, "script" in page.tags) == (True, True, False)
    assert [source[:11] for source in page.sources] == ["data:image/"] * 4
    assert "already exists" in cli("search", "query.png", root, *options, fails=True).err
    assert not Path("search.html").stat().st_mode & 0o077
    assert "of its own" in cli("search", "query.png", root, "--save-gallery=query.png", "--overwrite", fails=True).err
    root.rename("gone")
    found = json.loads(cli("search", "query.png", "people.gallery", *options, "--json", "--overwrite").out)
    assert found["queries"][0]["matches"][0]["name"] == name
    assert "no picture" in Page("search.html").text


@pytest.mark.parametrize("number", range(4))
def test_the_worst_queries_show_the_ranks_that_were_scored(model, number):
    protocol = Synthetic(people=16, frames=2).test_protocols()[number]
    paths = paths_in([protocol])
    review = Review(model, protocol, dict(zip(paths, torch.randn(len(paths), model.dimensions), strict=True)))
    shown = [next(tile.note for tile in row.results if tile.mark == "right").split()[0] for row in review.worst(5)]
    assert shown == [f"#{rank}" for rank in sorted(review.scores.first_matches, reverse=True)[:5]]


def test_the_report_on_cvsl_shows_its_insides(cli, people_folder):
    cli("evaluate", "cvsl-market1501", "--data=folder", "--root", people_folder(), "--report")
    page = Page("report.html")
    assert all(heading in page.text for heading in ("mAP", "The worst queries", "Skeletons and fusion weights"))
    assert all(source.startswith("data:image/") for source in page.sources)


def test_a_gallery_finds_its_model_by_checksum_whatever_that_was_called(cli, model, picture):
    earlier, crops = reid_zoo.load("dinov2-short-market1501", precision="float32"), [picture(seed=n) for n in range(3)]
    earlier.record.name = "dinov2-market1501"
    saved = Gallery(earlier)
    assert saved._identity == "470578c880551df894fa5f40ec4c35b9f9b29370612571680d7a7fe45336f530"
    saved.add(["a", "b", "c"], crops)
    opened = Gallery.load(saved.save("old.gallery"))
    assert (opened.model.record.name, opened.identify(crops)) == ("dinov2-short-market1501", ["a", "b", "c"])

    own = Gallery(model)
    own.add("ada", crops[0])
    model.record.name = "mini-market1501"
    own.save("own.gallery")
    model.record.name = None
    cli("add", model.save_pretrained("mine"), "--name", "mini-mine")
    picture(Path("query.png"))
    assert "ada" in cli("search", "query.png", "own.gallery").out


def test_a_gallery_whose_model_is_not_in_the_zoo_says_so(model, monkeypatch):
    monkeypatch.setattr("reid_zoo.zoo.loading.list_models", lambda pretrained: ["lomo"])
    with pytest.raises(FileNotFoundError, match=r"own\.gallery was built with a model \(ide\) that is not in the zoo"):
        Gallery.load(Gallery(model).save("own.gallery"))


def test_rebuilding_equals_building_with_the_other_model(model, people_folder, picture):
    root, other = people_folder(), IDE("test_vit.r160_in1k", (32, 32)).eval()
    old, wanted = Gallery(model), Gallery(other)
    for gallery in (old, wanted):
        gallery.add("crops", root / "person 0")
        gallery.add("track", root / "person 1", track=True)
    old.add("memory", picture())
    old = Gallery.load(old.save("old.gallery"), model)
    with pytest.raises(FileNotFoundError, match="1 of 5 entries have no file to embed again, such as 'memory'"):
        old.rebuild(other)
    found, expected = (g.search(root / "person 2/0.png")[0] for g in (old.rebuild(other, skip_missing=True), wanted))
    assert sorted((m.name, m.source) for m in found) == sorted((m.name, m.source) for m in expected)
    assert [m.distance for m in found] == pytest.approx([m.distance for m in expected], abs=1e-5)
    assert (len(old), old.model) == (5, model)


@pytest.mark.parametrize("whole", [True, False])
def test_a_gallery_whose_weights_were_overwritten_names_the_call_that_moves_it(
    cli, model, people_folder, whole, monkeypatch
):
    monkeypatch.setattr("reid_zoo.zoo.loading.list_models", lambda pretrained: [])
    root, options = people_folder(), ["-m", model.save_pretrained("my-site"), "--overwrite"]
    search = ["search", root / "person 2/0.png"]
    cli(*search, root, *options, "--save-gallery", "staff.gallery")
    model = IDE("test_resnet.r160_in1k", (64, 32)).eval()
    model.save_pretrained("my-site", overwrite=True)
    if not whole:
        (root / "person 0/0.png").unlink()
    errors = [cli(*search, "staff.gallery", *given, fails=True).err for given in (options, options[2:])]
    assert "reid_zoo.load('my-site')" in errors[0]
    for error in errors:
        Path("new.gallery").unlink(missing_ok=True)
        exec(error.partition("run in Python: ")[2], {"reid_zoo": reid_zoo, "model": model})
        found = json.loads(cli(*search, "staff.gallery" if whole else "new.gallery", *options, "--json").out)
        assert found["queries"][0]["matches"][0]["name"] == "person 2"


def test_threads_never_mix_up_names_or_save_half_a_gallery(model):
    gallery, rows = Gallery(model), F.normalize(torch.randn(600, model.dimensions))

    def work(numbers):
        for n in numbers:
            gallery.add(str(n), rows[n : n + 1])
            gallery.add(f"passing {n}", -rows[n : n + 1])
            assert gallery.search(rows[n : n + 1], 1)[0][0].name == str(n)
            gallery.remove(f"passing {n}")
            if n % 50 == 0:
                assert str(n) in Gallery.load(gallery.save(f"{n}.gallery"), model)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, (range(300), range(300, 600))))
    assert [found[0].name for found in gallery.search(rows, 1)] == list(map(str, range(600)))


def test_a_gallery_with_some_bytes_zeroed_fails_its_checksum(model):
    gallery = Gallery(model)
    gallery.add("ada", torch.randn(100, model.dimensions))
    content = bytearray((file := gallery.save("saved.gallery")).read_bytes())
    content[5000:5100] = bytes(100)
    file.write_bytes(content)
    with pytest.raises(ValueError, match="checksum"):
        Gallery.load(file, model)
