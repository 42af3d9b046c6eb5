"""A deep model as one ONNX file."""

import copy
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.data.body import Body, in_pixels
from reid_zoo.extras import optional
from reid_zoo.files import StrPath, atomic, refuse_existing
from reid_zoo.models.pose.network import Pose, posture
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.runtime.engines import Engine, require_agreement, to_onnx
from reid_zoo.zoo.catalogue import READY_MADE

PILLOW_UNIT = 2**22
CHECKED_BATCHES = ((1, 128, 64), (2, 301, 117), (17, 90, 41))


class Deployed(nn.Module):
    """RGB uint8 (N, 3, H, W) of any size in; embeddings out, and of a pose model also the body."""

    def __init__(self, model: ReIDModel | Pose) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        height, width = self.model.input_size
        pixels = _resized_rows(_resized_rows(images, width).transpose(2, 3), height).transpose(2, 3)
        if not isinstance(self.model, Pose):
            return (self.model(pixels),)
        body, sizes = self.model.locate(pixels), torch.tensor([[images.shape[3], images.shape[2]]])
        return posture(body), *body._replace(joints=in_pixels(body.joints, sizes))


def _resized_rows(pixels: torch.Tensor, length: int) -> torch.Tensor:
    """One pass of Pillow's bilinear resize, to the last bit: a grey level's difference would fail the check."""
    given, wanted = (torch.arange(count).double() + 0.5 for count in (pixels.shape[3], length))
    scale = torch.ones_like(given).sum() / length
    weights = (1 - (given[:, None] - wanted * scale).abs() / scale.clamp(min=1)).clamp(min=0)
    fixed_point = (weights / weights.sum(dim=0) * PILLOW_UNIT + 0.5).floor() / PILLOW_UNIT
    return (pixels.double() @ fixed_point + 0.5).floor().float()


def export(model: ReIDModel | Pose, file: StrPath, *, camera: str | None = None, overwrite: bool = False) -> float:
    """Write the file only if onnxruntime agrees with `embed` in float32, and return their lowest cosine."""
    model = model if camera is None else model.embedder().for_camera(camera)
    if any(getattr(part, "architecture", None) in READY_MADE for part in model.modules()):
        raise ValueError("Hand-crafted descriptors are not networks, so they cannot be exported.")
    if any(isinstance(part, Engine) for part in model.modules()):
        raise ValueError(f"{model.title} runs a file of ONNX or OpenVINO, which cannot be exported again.")
    if model.pixel_mean.device.type != "cpu":
        raise ValueError('Export a model that was loaded with device="cpu".')
    model = copy.copy(model)
    model.precision = torch.float32
    if not overwrite:
        refuse_existing(Path(file).expanduser())
    runtime = optional("onnxruntime", "onnx")
    with atomic(file, overwrite=overwrite) as draft:
        _write(model, draft, camera)
        session = runtime.InferenceSession(draft, providers=["CPUExecutionProvider"])
        batches = list(map(_crops, CHECKED_BATCHES))
        found = [torch.from_numpy(session.run(None, {"images": crops.numpy()})[0]) for crops in batches]
        return require_agreement(torch.cat(found), torch.cat([model.embed(crops) for crops in batches]))


def _write(model: ReIDModel | Pose, file: Path, camera: str | None) -> None:
    free, outputs = {0: "batch", 2: "height", 3: "width"}, Body._fields if isinstance(model, Pose) else ()
    with model.inference():
        program = to_onnx(Deployed(model).eval(), _crops((3, 150, 61)), free, outputs)
    about = {"name": model.record.name, "threshold": model.threshold, "camera": camera}
    program.model.metadata_props.update({key: str(value) for key, value in about.items() if value is not None})
    program.save(file, external_data=False)


def _crops(shape: tuple[int, int, int]) -> torch.Tensor:
    count, *size = shape
    coarse = torch.from_numpy(np.random.default_rng(count).uniform(0, 255, (count, 3, 16, 8)))
    return F.interpolate(coarse, size, mode="bilinear").byte()
