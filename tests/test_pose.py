"""Bodies, their sources, and the pose model."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import reid_zoo
from reid_zoo.data.augment import Augmentation, warp
from reid_zoo.data.benchmarks import Synthetic
from reid_zoo.data.body import EYE, HIP, SHOULDER, Body
from reid_zoo.data.keypoints import read_keypoints
from reid_zoo.data.repaint import repainted
from reid_zoo.files import packaged
from reid_zoo.io.batches import read_batches
from reid_zoo.models.pose.drawing import draw_body

MIRROR = torch.tensor([[[-1.0, 0, 0], [0, 1, 0]]])


@pytest.fixture(scope="module")
def pose():
    return reid_zoo.load("pose", device="cpu")


@pytest.fixture
def rendered():
    data = Synthetic(people=16, frames=2)
    paths = data.truth().paths[::6]
    return next(read_batches([paths], (128, 64))), data.bodies(paths)


def instance(x=6.0, score=0.9, joints=17):
    """As mmpose's `split_instances` writes one, with its box in a tuple."""
    return {"keypoints": [[x, 36.0]] * joints, "keypoint_scores": [score] * joints, "bbox": [[0, 0, 24, 48]]}


def test_joints_follow_the_pixels():
    count, size = 64, (64, 32)
    cells = torch.stack([torch.randint(8, side - 8, (count,)) for side in size[::-1]], dim=1)
    images = torch.zeros(count, 1, *size)
    images[range(count), 0, cells[:, 1], cells[:, 0]] = 1
    joints = ((2 * cells + 1) / torch.tensor(size[::-1]) - 1)[:, None].expand(-1, 17, -1)
    geometry = Augmentation(shift=0.1, zoom=0.1, stretch=0.1).draw_geometry(images)
    moved = Body(joints, torch.ones(count, 17), torch.zeros(count), images[:, 0]).warped(geometry)
    brightest = warp(images, geometry).flatten(1).argmax(dim=1)
    found = torch.stack([brightest % 32, brightest // 32], dim=1) + 0.5
    assert ((moved.joints[:, 0] + 1) / 2 * torch.tensor(size[::-1]) - found).abs().max() < 0.51
    assert torch.equal(moved.mask, warp(images, geometry)[:, 0])


def test_a_mirror_swaps_left_and_right(rendered):
    body = rendered[1].rows([0])._replace(confidence=torch.rand(1, 17))
    mirrored = body.warped(MIRROR)
    torch.testing.assert_close(mirrored.joints[0, SHOULDER], body.joints[0, SHOULDER + 1] * torch.tensor([-1, 1]))
    assert (mirrored.confidence[0, EYE], mirrored.yaw) == (body.confidence[0, EYE + 1], -body.yaw)
    torch.testing.assert_close(mirrored.warped(MIRROR), body)
    assert not body.warped(torch.tensor([[[1.0, 0, 0], [0, 1, 3]]])).confidence.any()  # moved out of the crop


def test_repainting_changes_clothes_and_nothing_else(rendered):
    images, body = rendered
    changed = (repainted(images, body, 1) - images).abs().amax(dim=1) > 1
    mask, rows = body.mask_at((128, 64)), torch.linspace(-1, 1, 128)[:, None]
    eyes, shoulders, hips = (body.joints[:, joint, 1, None, None] for joint in (EYE, SHOULDER, HIP))
    assert not changed[(mask < 0.1) | (rows < eyes)].any()
    assert changed[(mask > 0.9) & (rows > shoulders) & (rows < hips - 0.1)].float().mean() > 0.9
    assert torch.equal(repainted(images, body, 0), images.float())
    lost = body._replace(confidence=0 * body.confidence, mask=0 * body.mask)
    assert torch.equal(repainted(images, lost, 1), images.float())


def test_the_shipped_model_finds_rendered_people(pose, rendered):
    images, truth = rendered
    body = pose.estimate(images)
    assert [tuple(part.shape[1:]) for part in body] == [(17, 2), (17,), (), (128, 64)]
    heights = (truth.joints[..., 1] + 1) * 64
    assert (body.joints[..., 1] - heights).abs().median() < 6
    found, true = body.mask > 0.5, truth.mask_at((128, 64)) > 0.5
    assert (found & true).sum() / (found | true).sum() > 0.6
    assert body.yaw.abs().max() <= 180
    assert (packaged("checkpoints") / "pose/model.safetensors").stat().st_size < 12e6


def test_joints_are_in_each_crops_own_pixels(pose, rendered):
    crop = Image.fromarray(rendered[0][0].permute(1, 2, 0).numpy())
    body = pose.estimate([crop, crop.resize((192, 256), Image.Resampling.NEAREST)])
    assert (body.joints[1] / torch.tensor([3, 2]) - body.joints[0]).abs().median() < 1.5
    assert pose.estimate(crop.resize((48, 100))).mask.shape == (1, 100, 48)
    assert pose.estimate([]).joints.shape == (0, 17, 2)
    assert draw_body(crop, pose.bodies(crop)).size == (96, 192)


def test_nobody_gives_low_confidence(pose, picture):
    empty = [np.zeros((128, 64, 3), np.uint8), np.full((90, 40, 3), 200, np.uint8), picture()]
    body = pose.estimate(empty)
    assert all(part.isfinite().all() for part in body)
    assert body.confidence.mean(dim=1).max() < 0.3


def test_a_keypoint_file_outlives_a_move(cli, pose, people_folder, monkeypatch):
    root = people_folder()
    monkeypatch.setattr("reid_zoo.cli.keypoints.AT_ONCE", 5)
    cli("keypoints", root)
    assert "already exists" in cli("keypoints", root, fails=True).err
    paths = sorted(map(str, root.rename("moved").glob("*/*.png")), reverse=True)
    body, estimator = read_keypoints("keypoints.npz", paths)
    assert estimator == "pose"
    torch.testing.assert_close(body, pose.bodies(paths), atol=2e-2, rtol=0)
    with pytest.raises(ValueError, match=r"no keypoints for other\.png"):
        read_keypoints("keypoints.npz", ["other.png"])
    with pytest.raises(ValueError, match="share the name"):
        read_keypoints("keypoints.npz", ["stranger/0.png"])


def test_mmpose_predictions_are_read(picture):
    saved = {
        "a": [instance(18, 0.2), instance(6, 1.3)],
        "results_b": {"meta_info": {}, "instance_info": [instance(joints=133)]},
        "c": [],
        "hand": [instance(joints=21)],
    }
    Path("found").mkdir()
    for name, content in saved.items():
        Path(f"found/{name}.json").write_text(json.dumps(content))
        picture(Path(f"crops/{name.removeprefix('results_')}.jpg"))
    body, estimator = read_keypoints("found", ["crops/a.jpg", "crops/b.jpg", "crops/c.jpg"])
    assert body.joints[:2].flatten(0, 1).unique(dim=0).tolist() == [[-0.5, 0.5]]
    assert (estimator, body.confidence[:, 0].tolist()) == ("mmpose", pytest.approx([1, 0.9, 0]))
    with pytest.raises(ValueError, match=r"hand\.json.*17 joints"):
        read_keypoints("found", ["crops/hand.jpg"])


def test_mmpose_is_driven_where_it_imports(cli, monkeypatch):
    Image.new("RGB", (24, 48), "red").save("red.png")
    monkeypatch.setitem(sys.modules, "mmpose.apis", None)
    assert "environment of its own" in cli("keypoints", "red.png", "--estimator", "mmpose", fails=True).err

    def inferencer(pose2d, pose2d_weights, device, det_model):
        assert det_model == "whole_image"
        return lambda bgr: iter([{"predictions": [[instance(x=float(bgr[0, 0].argmax()))]]}])

    monkeypatch.setitem(sys.modules, "mmpose.apis", SimpleNamespace(MMPoseInferencer=inferencer))
    cli("keypoints", "red.png", "--estimator", "mmpose")
    assert np.load("keypoints.npz")["joints"][0, 0].tolist() == pytest.approx([2, 36])


def test_distillation_learns_from_the_labels(cli):
    options = ["--config", "pose", "--data", "synthetic", "--data.people", 16, "--data.frames", 2]
    options += ["--model.backbone", "test_resnet.r160_in1k", "--model.pretrained", "false"]
    options += ["--model.input_size", "[64, 32]", "--trainer.max_epochs", 4, "--data.val_fraction", 0.25]
    cli("fit", *options, "--trainer.precision", "32-true")
    model, data = reid_zoo.load("runs/pose-synthetic/version_0/model"), Synthetic(people=16, frames=2)
    paths = [sample.path for sample in data.test_protocols()[0].query]
    assert (model.bodies(paths).joints - data.bodies(paths).joints)[..., 1].abs().mean() < 0.2  # untrained: 0.5
    assert model.record.training["keypoints"] == "the renderer"
