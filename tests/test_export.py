"""ONNX files, and runs on Weights & Biases."""

from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F

import reid_zoo
from reid_zoo.data.images import as_list, read_batches
from reid_zoo.deploy.export import Deployed
from reid_zoo.models.cvsl.module import CVSLModule


def run(file, crops):
    images = np.stack(crops).transpose(0, 3, 1, 2)
    return [torch.from_numpy(output) for output in onnxruntime.InferenceSession(file).run(None, {"images": images})]


def test_cvsl_exports_whole_with_any_batch_and_crop_size(cli, picture, tmp_path):
    model = CVSLModule("test_vit.r160_in1k", (160, 80), "token-avg", 2, pretrained=False).model
    cli("export", model.save_pretrained("saved"))
    for count, size in ((1, (80, 160)), (2, (33, 71)), (17, (120, 300))):
        crops = [picture(seed=n, size=size) for n in range(count)]
        assert F.cosine_similarity(run("cvsl.onnx", crops)[0], model.embed(crops)).min() > 0.9999
    assert sorted(file.name for file in tmp_path.iterdir()) == ["cvsl.onnx", "saved"]
    assert str(Path(reid_zoo.__file__).parent).encode() not in Path("cvsl.onnx").read_bytes()
    assert "already exists" in cli("export", "saved", fails=True).err


@pytest.mark.parametrize("seed", range(5))
def test_the_resize_inside_equals_pillows(model, seed):
    crops = torch.randint(256, (2, 3, *np.random.default_rng(seed).integers(4, 300, 2)), dtype=torch.uint8)
    model.forward = lambda pixels: pixels
    assert torch.equal(Deployed(model)(crops)[0], next(read_batches([as_list(crops)], model.input_size)).float())


def test_an_adapted_model_exports_one_camera(cli, model, picture):
    for camera, n in product(("door", "hall"), range(30)):
        picture(Path(f"site/{camera}/{n}.png"), seed=n + 50 * (camera == "door"))
    adapted = model.adapt("site")
    cli("export", adapted.save_pretrained("saved"), "--camera=door")
    (found,) = run("adapted-door.onnx", [picture()])
    door, hall = (F.cosine_similarity(found, adapted.embed(picture(), camera=name)) for name in adapted.cameras)
    assert hall < 0.9999 < door
    assert "door, hall" in cli("export", "saved", "--camera=yard", fails=True).err


def test_nothing_is_written_for_descriptors_or_if_the_check_fails(cli, model, monkeypatch, tmp_path):
    assert "not networks" in cli("export", "lomo", fails=True).err
    monkeypatch.setattr(model, "embed", lambda crops: torch.randn(len(crops), model.dimensions))
    with pytest.raises(ValueError, match="disagrees"):
        reid_zoo.export(model, "wrong.onnx")
    assert not list(tmp_path.iterdir())


def test_wandb_is_off_until_one_flag_turns_it_on(cli, python, tiny, tmp_path):
    cli("fit", *tiny)
    assert not Path("runs/wandb").exists()
    folders = {f"WANDB_{kind}_DIR": str(tmp_path / "wandb-home") for kind in ("CACHE", "CONFIG", "DATA")}
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", **folders}
    python("-m", "reid_zoo", "fit", *tiny, "--wandb", "--wandb_pictures=2", **offline)
    (log,) = Path("runs/wandb").glob("offline-run-*/*.wandb")
    assert all(word in log.read_bytes() for word in (b"train/identity", b"val/mAP", b"worst_2", b"model.safetensors"))
    assert list(log.parent.glob("files/media/images/**/*.png"))
    assert Path("runs/ide-synthetic/version_1/metrics.csv").exists()
