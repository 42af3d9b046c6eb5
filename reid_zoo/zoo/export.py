"""A deep model as one ONNX file."""

import copy
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.data.body import Body, in_pixels
from reid_zoo.extras import optional
from reid_zoo.files import StrPath, atomic, refuse_existing
from reid_zoo.models.base import ReIDModel
from reid_zoo.models.pose.network import Pose
from reid_zoo.zoo.catalogue import READY_MADE

OPSET = 18
PILLOW_UNIT = 2**22
MIN_COSINE = 0.9999
CHECKED_BATCHES = ((1, 128, 64), (2, 301, 117), (17, 90, 41))


class Deployed(nn.Module):
    """RGB uint8 (N, 3, H, W) of any size in; embeddings out, and of a pose model also the body."""

    def __init__(self, model: ReIDModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        height, width = self.model.input_size
        pixels = _resized_rows(_resized_rows(images, width).transpose(2, 3), height).transpose(2, 3)
        if not isinstance(self.model, Pose):
            return (self.model(pixels),)
        body, sizes = self.model.locate(pixels), torch.tensor([[images.shape[3], images.shape[2]]])
        return self.model(pixels), *body._replace(joints=in_pixels(body.joints, sizes))


def _resized_rows(pixels: torch.Tensor, length: int) -> torch.Tensor:
    """One pass of Pillow's bilinear resize, to the last bit: a grey level's difference would fail the check."""
    given, wanted = (torch.arange(count).double() + 0.5 for count in (pixels.shape[3], length))
    scale = torch.ones_like(given).sum() / length
    weights = (1 - (given[:, None] - wanted * scale).abs() / scale.clamp(min=1)).clamp(min=0)
    fixed_point = (weights / weights.sum(dim=0) * PILLOW_UNIT + 0.5).floor() / PILLOW_UNIT
    return (pixels.double() @ fixed_point + 0.5).floor().float()


def export(model: ReIDModel, file: StrPath, *, camera: str | None = None, overwrite: bool = False) -> float:
    """Write the file only if onnxruntime agrees with `embed` in float32, and return their lowest cosine."""
    model = model.for_camera(camera)
    if any(getattr(part, "architecture", None) in READY_MADE for part in model.modules()):
        raise ValueError("Hand-crafted descriptors are not networks, so they cannot be exported.")
    if model.pixel_mean.device.type != "cpu":
        raise ValueError('Export a model that was loaded with device="cpu".')
    model = copy.copy(model)
    model.precision = torch.float32
    if not overwrite:
        refuse_existing(Path(file).expanduser())
    optional("onnxscript", "onnx")
    runtime = optional("onnxruntime", "onnx")
    with atomic(file, overwrite=overwrite) as draft:
        _write(model, draft, camera)
        session = runtime.InferenceSession(draft, providers=["CPUExecutionProvider"])
        cosines = [
            F.cosine_similarity(torch.from_numpy(session.run(None, {"images": crops.numpy()})[0]), model.embed(crops))
            for crops in map(_crops, CHECKED_BATCHES)
        ]
        if not (lowest := float(torch.cat(cosines).min())) > MIN_COSINE:
            raise ValueError(f"onnxruntime disagrees with PyTorch (cosine {lowest:.5f}), so nothing was written.")
    return lowest


def _write(model: ReIDModel, file: Path, camera: str | None) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with model.inference(), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            Deployed(model).eval(),
            (_crops((3, 150, 61)),),
            input_names=["images"],
            output_names=["embeddings", *(Body._fields if isinstance(model, Pose) else ())],
            dynamic_shapes=({0: "batch", 2: "height", 3: "width"},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    about = {"name": model.record.name, "threshold": model.threshold, "camera": camera}
    program.model.metadata_props.update({key: str(value) for key, value in about.items() if value is not None})
    program.save(file, external_data=False)


def _crops(shape: tuple[int, int, int]) -> torch.Tensor:
    count, *size = shape
    coarse = torch.from_numpy(np.random.default_rng(count).uniform(0, 255, (count, 3, 16, 8)))
    return F.interpolate(coarse, size, mode="bilinear").byte()
