"""What an exported file takes."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.data.body import in_pixels
from reid_zoo.models.pose.network import Pose, posture
from reid_zoo.networks.base import IMAGENET_MEAN, IMAGENET_STD
from reid_zoo.networks.reid import NOBODY, ReIDModel

Target = Literal["ultralytics", "boxmot"]

# The mean and std by which each has normalised pixels in [0, 1].
TARGETS = {"ultralytics": ((0, 0, 0), (1, 1, 1)), "boxmot": (IMAGENET_MEAN, IMAGENET_STD)}
DIGIT = 2**11  # Pillow's weights have two such digits
GRID = 4  # rows and columns of the pixels that decide where a crop of nobody points
SLACK = 0.1  # rounding may move the chance of nobody so far


class AnySize(nn.Module):
    """RGB uint8 (N, 3, H, W) of any size in; embeddings out, and of a pose model also the body."""

    def __init__(self, model: ReIDModel | Pose) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        height, width = self.model.input_size
        pixels = _resized_rows(_resized_rows(images.float(), width).transpose(2, 3), height).transpose(2, 3)
        if not isinstance(self.model, Pose):
            return (self.model(pixels),)
        body, sizes = self.model.locate(pixels), torch.tensor([[images.shape[3], images.shape[2]]])
        return posture(body), *body._replace(joints=in_pixels(body.joints, sizes))


class FixedSize(nn.Module):
    """Float32 (N, 3, *input_size) in, as a tracker prepares it; embeddings out.

    A tracker only takes cosines, by which all crops of nobody are alike. So each gets a direction of its own instead.
    """

    mean: torch.Tensor
    std: torch.Tensor
    waves: torch.Tensor

    def __init__(self, model: ReIDModel, target: Target) -> None:
        super().__init__()
        self.model = model
        for name, values in zip(("mean", "std"), TARGETS[target], strict=True):
            self.register_buffer(name, 255.0 * torch.tensor(values).view(1, 3, 1, 1))
        waves = torch.randn(3 * GRID**2, model.dimensions, generator=torch.Generator().manual_seed(0))
        self.register_buffer("waves", waves)

    def prepared(self, pixels: torch.Tensor) -> torch.Tensor:
        return ((pixels - self.mean) / self.std).contiguous()

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor]:
        pixels = images * self.std + self.mean
        embeddings = self.model(pixels)
        if not self.model.marks_nobody:
            return (embeddings,)
        return (torch.where(embeddings[:, -1:] > NOBODY, self._directions(pixels), embeddings),)

    def expected(self, pixels: torch.Tensor, found: torch.Tensor) -> torch.Tensor:
        """What the file should have given. A crop near the line between somebody and nobody may fall on either side."""
        embeddings, directions = self.model.embed(pixels), self._directions(pixels.float())
        line = torch.where(torch.cosine_similarity(found, directions) > 0.5, NOBODY - SLACK, NOBODY + SLACK)
        nobody = (embeddings[:, -1] > line) & self.model.marks_nobody
        return torch.where(nobody[:, None], directions, embeddings)

    def _directions(self, pixels: torch.Tensor) -> torch.Tensor:
        """As good as random, which not every runtime can draw: a few grey levels' difference gives an unrelated one."""
        down, across = (max(1, side // GRID) for side in self.model.input_size)
        seeds = pixels[:, :, : GRID * down : down, : GRID * across : across].flatten(1) + 1  # black needs one too
        return F.normalize((seeds @ self.waves[: seeds.shape[1]]).sin())


def _resized_rows(pixels: torch.Tensor, length: int) -> torch.Tensor:
    """One pass of Pillow's bilinear resize, to the last bit: a grey level's difference would fail the check.

    Its sums need 30 bits and many runtimes lack float64, so the weights are taken one digit at a time.
    """
    given, wanted = (2 * torch.arange(count) + 1 for count in (pixels.shape[3], length))
    reach = torch.maximum(given[-1], wanted[-1]) + 1
    shares = (reach - (given[:, None] * length - wanted * pixels.shape[3]).abs()).float().clamp(min=0)
    unit = shares.sum(dim=0) / DIGIT
    first = (shares / unit).floor()
    second = ((shares - first * unit) / unit * DIGIT + 0.5).floor()
    return (pixels @ (first / DIGIT) + (pixels @ (second / DIGIT)).floor() / DIGIT + 0.5).floor()
