"""The pose network, as it runs after training."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

from reid_zoo.data.body import JOINTS, MASK_SIZE, Body, in_pixels
from reid_zoo.files import StrPath
from reid_zoo.io.batches import Images, as_list, sizes_of
from reid_zoo.io.images import Colour, Size
from reid_zoo.networks.backbone import Pyramid, timm_config
from reid_zoo.networks.base import ZooModel
from reid_zoo.networks.reid import ReIDModel

WIDTH, CONTEXT = 48, 256
YAW_BINS = 24
SHARPNESS = 2  # so that the likelier of two answers wins, and not the point between them
BATCH_SIZE = 64


class Logits(NamedTuple):
    joints: torch.Tensor  # (N, 17, h, w)
    confidence: torch.Tensor  # (N, 17)
    yaw: torch.Tensor  # (N, YAW_BINS)
    mask: torch.Tensor  # (N, *MASK_SIZE)


class Pose(ZooModel):
    """A feature pyramid that gives joints, their confidence, yaw and a mask."""

    architecture = "pose"
    yaw_prior: torch.Tensor  # log of how often training saw each yaw, which `decode` takes out again

    def __init__(
        self,
        backbone: str = "mobilenetv3_large_100.ra_in1k",
        input_size: Size = (128, 64),
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
    ) -> None:
        pretraining = timm_config(backbone)
        super().__init__(input_size, mean or pretraining.mean, std or pretraining.std)
        self.backbone = Pyramid(backbone, self.input_size)
        self.laterals = nn.ModuleList(_convolution(channels, WIDTH, 1) for channels in self.backbone.channels)
        self.merges = nn.ModuleList(_convolution(WIDTH, WIDTH, 3) for _ in self.laterals[1:])
        self.context = nn.Sequential(nn.Linear(self.backbone.channels[-1], CONTEXT), nn.Hardswish())
        self.maps = nn.Conv2d(WIDTH, JOINTS + 4, 1)  # four mask pixels a position
        self.whole = nn.Linear(CONTEXT, JOINTS + YAW_BINS)
        self.register_buffer("yaw_prior", torch.zeros(YAW_BINS))

    def arguments(self) -> dict[str, Any]:
        return {"backbone": self.backbone.name}

    def estimate(
        self, images: Images, *, color: Colour = "rgb", batch_size: int = BATCH_SIZE, progress: bool = False
    ) -> Body:
        """Joints in each crop's own pixels. Masks have the crops' size if they share one, else `input_size`."""
        crops = as_list(images, color)
        body, sizes = self.bodies(crops, batch_size=batch_size, progress=progress), sizes_of(crops)
        size = sizes[0].flip(0).tolist() if len(sizes.unique(dim=0)) == 1 else self.input_size
        return body._replace(joints=in_pixels(body.joints, sizes), mask=body.mask_at(size))

    def bodies(
        self, images: Images, *, color: Colour = "rgb", batch_size: int = BATCH_SIZE, progress: bool = False
    ) -> Body:
        """As `estimate`, in the units that the zoo computes with."""
        with self.inference():
            return Body.joined(map(self.locate, self.batches(as_list(images, color), batch_size, progress)))

    def embed(
        self, images: Images, *, color: Colour = "rgb", batch_size: int = BATCH_SIZE, progress: bool = False
    ) -> torch.Tensor:
        return self.embedder().embed(images, color=color, batch_size=batch_size, progress=progress)

    def embedder(self) -> Posture:
        return Posture(self)

    def locate(self, images: torch.Tensor) -> Body:
        """The bodies in RGB images (N, 3, H, W) in [0, 255], of any one size."""
        if images.shape[2:] != self.input_size:
            # As products, because some runtimes refuse an exported resize with antialiasing and others ignore it.
            down, across = (_resampling(*sides) for sides in zip(images.shape[2:], self.input_size, strict=True))
            with torch.autocast(images.device.type, enabled=False):
                images = down.T.to(images.device) @ images.float() @ across.to(images.device)
        return self.decode(self.logits(self.normalise(images)))

    def logits(self, pixels: torch.Tensor) -> Logits:
        levels = self.backbone.levels(pixels)
        *finer, merged = (lateral(level) for lateral, level in zip(self.laterals, levels, strict=True))
        for merge, level in zip(self.merges, reversed(finer), strict=True):
            merged = merge(level + F.interpolate(merged, level.shape[2:]))
        joints, mask = self.maps(merged).float().split([JOINTS, 4], dim=1)
        confidence, yaw = self.whole(self.context(levels[-1].mean(dim=(2, 3)))).float().split([JOINTS, YAW_BINS], dim=1)
        return Logits(
            joints, confidence, yaw, F.interpolate(F.pixel_shuffle(mask, 2), MASK_SIZE, mode="bilinear")[:, 0]
        )

    def decode(self, logits: Logits) -> Body:
        places = (SHARPNESS * logits.joints).flatten(2).softmax(dim=2)
        joints = (places[..., None] * positions(logits.joints)).sum(dim=2)
        turns, angles = (SHARPNESS * (logits.yaw - self.yaw_prior)).softmax(dim=1), yaw_bins(logits.yaw.device)
        yaw = torch.atan2((turns * angles.sin()).sum(dim=1), (turns * angles.cos()).sum(dim=1)) * (180 / torch.pi)
        return Body(joints, logits.confidence.sigmoid(), yaw.clamp(-180, 180), logits.mask.sigmoid())


class Posture(ReIDModel):
    """Compares crops by how their people stand, which does not identify anybody."""

    architecture, dimensions, adaptable = Pose.architecture, 2 * JOINTS, False

    def __init__(self, pose: Pose) -> None:
        super().__init__(**pose.preprocessing)
        self.pose, self.record, self.precision = pose, pose.record, pose.precision
        self.to(pose.pixel_mean.device)

    def arguments(self) -> dict[str, Any]:
        return self.pose.arguments()

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        return posture(self.pose.decode(self.pose.logits(pixels)))

    def save_pretrained(self, folder: StrPath, *, half: bool = False, overwrite: bool = False) -> Path:
        return self.pose.save_pretrained(folder, half=half, overwrite=overwrite)


def posture(body: Body) -> torch.Tensor:
    """The centred joints (N, 34) at unit length."""
    return F.normalize((body.joints - body.joints.mean(dim=1, keepdim=True)).flatten(1), dim=1)


def positions(maps: torch.Tensor) -> torch.Tensor:
    """x and y (h * w, 2) of the cells of `maps` (..., h, w), from -1 to 1."""
    rows, columns = ((2 * torch.arange(side, device=maps.device) + 1) / side - 1 for side in maps.shape[-2:])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=2).flatten(0, 1)


def yaw_bins(device: torch.device) -> torch.Tensor:
    """The angle of each bin, in radians."""
    return torch.arange(YAW_BINS, device=device) * (2 * torch.pi / YAW_BINS)


def as_pose(model: ZooModel) -> Pose:
    if not isinstance(model, Pose):
        raise ValueError(f"{model.title} is not a pose model.")
    return model


def _resampling(given: int, wanted: int) -> torch.Tensor:
    """The weights (given, wanted) of a bilinear resize."""
    identity = Image.fromarray(np.eye(given, dtype=np.float32))
    return torch.from_numpy(np.array(identity.resize((wanted, given), Image.Resampling.BILINEAR)))


def _convolution(inputs: int, outputs: int, size: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, padding="same", bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )
