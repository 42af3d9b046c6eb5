"""Files that released versions wrote, and embeddings that each shipped model gave when it was released."""

import gzip
import json
from pathlib import Path

import pytest
import torch
from footage import filmed, route

import reid_zoo
from reid_zoo.data.keypoints import read_keypoints
from reid_zoo.data.scene import Walk, scene
from reid_zoo.files import packaged
from reid_zoo.storage.layout import checkpoints_in
from reid_zoo.zoo.catalogue import READY_MADE

RELEASED = Path(__file__).with_name("released")
CROPS = [str(RELEASED / f"{number}.png") for number in range(3)]  # rendered people
STORED = json.loads((RELEASED / "embeddings.json").read_text())


def assert_as_stored(embeddings, name):
    """Six fixed projections stand for each embedding."""
    waves = torch.cos(torch.arange(embeddings.shape[1])[:, None] * torch.arange(1.0, 7))
    # SDALF's regions hang on thresholds, which another processor's last bit can cross.
    tolerance = 0.5 if name == "sdalf" else 2e-3
    torch.testing.assert_close(embeddings @ waves, torch.tensor(STORED[name]), atol=tolerance, rtol=1e-3)


@pytest.mark.parametrize("name", sorted({*checkpoints_in(packaged("checkpoints")), *READY_MADE} - {"detector"}))
def test_shipped_models_embed_as_they_did(name):
    assert_as_stored(reid_zoo.load(name, precision="float32", device="cpu").embed(CROPS), name)


def test_checkpoints_open():
    plain, adapted = (reid_zoo.load(RELEASED / name) for name in ("checkpoint", "adapted"))
    assert_as_stored(plain.embed(CROPS), "checkpoint")
    assert_as_stored(adapted.embed(CROPS, camera="cam1"), "adapted")
    assert (plain.threshold, adapted.cameras) == (0.5, ["cam0", "cam1", "cam2"])
    assert_as_stored(reid_zoo.load(adapted.save_pretrained("again")).embed(CROPS, camera="cam1"), "adapted")


@pytest.mark.parametrize(("file", "model"), [("default.gallery", None), ("adapted.gallery", "adapted")])
def test_galleries_open(file, model):
    gallery = reid_zoo.Gallery.load(RELEASED / file, model and reid_zoo.load(RELEASED / model))
    assert gallery.names == ["ada", "zoë", "track"]
    assert reid_zoo.Gallery.load(gallery.save("again"), gallery.model).identify(CROPS) == gallery.names


def test_saved_trackers_open():
    tracker, times = reid_zoo.Tracker.load(RELEASED / "mini.tracker"), [n / 5 for n in range(4)]
    assert (tracker.model.title, tracker.forget_after, len(tracker)) == ("mini-mixed", 600, 2)
    walks = [Walk(1, 0, 3, 400, 300), Walk(0, 0, 3, 0, 50), Walk(4, 0, 3, 200, 200)]
    for time, (frame, rows) in zip(times, scene(walks, times), strict=True):
        numbers = tracker.update(frame, rows[:, 1:], time=time, color="rgb", format="xywh")
    assert numbers == [2, 1, 3]


def test_sites_open():
    Path("site").mkdir()
    Path("site/site.db").write_bytes(gzip.decompress((RELEASED / "site.db.gz").read_bytes()))
    site = reid_zoo.Site("site")
    assert (site.model.title, site.names, site.boxes["door"].shape) == ("mini-mixed", {2: "Zoë"}, (20, 6))
    assert site.visits[0].start.timestamp() == 1_799_049_600
    site.add(*filmed("hall.mp4", [Walk(1, 0, 2, 400, 300)], 2))
    assert route(site) == [(1, "door"), (2, "door"), (2, "hall")]


def test_keypoint_files_open():
    found = read_keypoints(RELEASED / "keypoints.npz", CROPS)
    assert found.estimator == "pose"
    torch.testing.assert_close(found.body, reid_zoo.load("pose").bodies(CROPS), atol=0.01, rtol=1e-3)
