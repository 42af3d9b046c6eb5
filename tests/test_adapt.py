"""Adaptation without labels, and thresholds."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import reid_zoo
from reid_zoo.adaptation.fitting import mutual_neighbours
from reid_zoo.data.benchmarks import PeopleFolders, Synthetic
from reid_zoo.evaluation.calibration import calibrated, threshold_among
from reid_zoo.models.ide.network import IDE

CASTS = {"door": (1, 0.6, 0.4), "hall": (0.4, 0.6, 1)}


@pytest.fixture
def seen(picture):
    """Person `seed` in a camera's light."""

    def make(seed, camera, path=None):
        image = Image.fromarray((np.asarray(picture(seed=seed)) * CASTS[camera]).astype(np.uint8))
        if path is not None:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            image.save(path)
        return image

    return make


@pytest.fixture
def site(seen):
    for person, camera in product(range(100, 160), CASTS):
        seen(person, camera, f"site/{camera}/{person}.png")
    return Path("site")


def mean_precision(model, seen, told):
    door, hall = (model.embed([seen(n, c) for n in range(40)], camera=c if told else None) for c in CASTS)
    return reid_zoo.score(door, hall, query_ids=range(40), gallery_ids=range(40)).mAP


@pytest.mark.parametrize("backbone", ["test_resnet.r160_in1k", "test_vit.r160_in1k", "test_convnext.r160_in1k"])
def test_adapting_removes_a_cameras_cast_and_survives_saving(backbone, site, seen):
    model = IDE(backbone, (64, 32), bn_neck=False).eval()
    before = mean_precision(model, seen, told=False)
    adapted = model.adapt(site)
    assert mean_precision(adapted, seen, told=True) > before + 0.2
    assert mean_precision(model, seen, told=False) == before
    loaded, crop = reid_zoo.load(adapted.save_pretrained("adapted")), seen(0, "door")
    for camera in (*CASTS, None):
        torch.testing.assert_close(loaded.embed(crop, camera=camera), adapted.embed(crop, camera=camera))
    mixed = loaded.embed([crop] * 3, camera=["hall", None, "hall"])
    torch.testing.assert_close(mixed[1:], torch.cat([loaded.embed(crop), loaded.embed(crop, camera="hall")]))
    assert 0 < loaded.threshold < 2


@pytest.mark.parametrize("crops", [1, 10, 60])
def test_one_camera_does_no_harm_however_few_its_crops(crops):
    data, model = Synthetic(people=10, frames=2), reid_zoo.load()
    Path("site/0").mkdir(parents=True)
    for sample in data.current.train[:crops]:
        Path("site/0", Path(sample.path).name).symlink_to(sample.path)
    data.splits[0].protocols[:] = [p for p in data.test_protocols() if p.name == "same-clothes"]
    before, after = (reid_zoo.evaluate(m, data) for m in (model, model.adapt("site")))
    assert after["mAP"] > before["mAP"] - 0.01
    assert not after["transductive"]


def test_mutual_neighbours_choose_each_other():
    angles = torch.tensor([0.0, 10, 90, 3, 100]).deg2rad()
    means = torch.stack([angles.cos(), angles.sin()], dim=1)
    assert mutual_neighbours(means, torch.tensor([0, 0, 0, 1, 1])).tolist() == [[0, 3], [2, 4]]


def test_the_commands_take_cameras_from_folders(cli, model, site):
    cli("adapt", site, "-m", model.save_pretrained("base"))
    adapted = reid_zoo.load("ide-adapted")
    cli("embed", site / "hall", "-m", "ide-adapted")
    np.testing.assert_allclose(np.load("embeddings.npz")["embeddings"], adapted.embed(site / "hall", camera="hall"))
    assert "door, hall" in cli("embed", site, "-m", "ide-adapted", "--camera=yard", "-o", "x.npz", fails=True).err
    assert "already exists" in cli("adapt", site, "-m", "base", fails=True).err
    assert "no camera's folder" in cli("adapt", site / "door", "-m", "base", "-o", "x", fails=True).err
    assert "IDE and CVSL" in cli("adapt", site, "-m", "lomo", fails=True).err
    with pytest.raises(ValueError, match="`adapt` makes one"):
        model.embed(site, camera="door")
    gallery = reid_zoo.Gallery(adapted)
    gallery.add("ada", site / "door/100.png")
    assert gallery.search(adapted.embed(site / "door/100.png", camera="door"))[0][0].distance < 1e-4


def test_a_score_on_the_crops_adapted_to_is_transductive(cli, model, site):
    for file in site.glob("*/*.png"):
        Path("people", file.stem, file.parent.name).mkdir(parents=True)
        Path("people", file.stem, file.parent.name, "0.png").write_bytes(file.read_bytes())
    assert reid_zoo.evaluate(model.adapt(site), PeopleFolders("people"))["transductive"]


@pytest.mark.parametrize("seed", range(3))
def test_thresholds_hold_their_rate_among_many(seed):
    torch.manual_seed(seed)
    found, fresh = calibrated(1.3 + 0.1 * torch.randn(100_000)), 1.3 + 0.1 * torch.randn(2000, 300)
    assert (fresh < found.threshold).float().mean() == pytest.approx(0.01, abs=0.002)
    assert (fresh.amin(dim=1) < threshold_among(300, found.threshold, found.slope)).float().mean() < 0.02
    assert threshold_among(10**30, found.threshold, found.slope) > 0
    with pytest.raises(ValueError, match="300 pairs"):
        calibrated(torch.rand(100))


def test_calibrate_uses_only_people_that_were_not_trained_on(cli, model, people_folder):
    root = people_folder(people=20)
    model.record.trained_on = [PeopleFolders(root, val_fraction=0, test_fraction=0.6).provenance()]
    cli("calibrate", "-m", model.save_pretrained("base"), "--root", root)
    config = json.loads(Path("ide-calibrated/config.json").read_text())
    assert [(data["people"], data["pairs"]) for data in config["calibration"]["data"]] == [(12, 9 * 66)]
    assert config["threshold"] > 0
    data = Synthetic(people=16, frames=2)
    reid_zoo.calibrate(model, data)
    assert model.record.calibration["data"][0]["people"] == 8  # none of the test people
    model.record.trained_on = [Synthetic(people=16, frames=2, val_fraction=0).provenance()]
    with pytest.raises(ValueError, match="trained on all"):
        reid_zoo.calibrate(model, data)
