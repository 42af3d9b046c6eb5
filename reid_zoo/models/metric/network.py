"""Features with a learnt metric folded in as a last linear map."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch

from reid_zoo.io.images import Size
from reid_zoo.metric_learning.codebook import Codebook
from reid_zoo.networks.base import network_of
from reid_zoo.networks.config import held
from reid_zoo.networks.modes import ModeModel, layout_of
from reid_zoo.networks.reid import ReIDModel


class LearntMetric(ModeModel):
    """Maps each channel of another model's features to `outputs` numbers, in which distances are Euclidean.

    Args:
        features: That model, or its config.
        outputs: For each channel.
        codebook: The components and size of a codebook through which the features pass first.
    """

    architecture = "metric"
    solved_per_split = True
    int8_by_default = False  # the map was fitted to exact features, and magnifies small differences
    origin: torch.Tensor
    linear_map: torch.Tensor

    def __init__(
        self,
        features: ReIDModel | Mapping[str, Any],
        outputs: int,
        codebook: Sequence[int] | None,
        input_size: Size,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        super().__init__(input_size, mean, std)
        self.features = held(features)
        channels, modes = layout_of(self.features)
        self.frame_size = sum(channels)
        self.codebook = None if codebook is None else Codebook(self.frame_size, *codebook)
        self.inputs = channels if codebook is None else [codebook[0]]
        self.register_buffer("origin", torch.zeros(sum(self.inputs)))
        self.register_buffer("linear_map", torch.randn(sum(self.inputs), outputs))
        self.set_layout([outputs] * len(self.inputs), modes)

    @classmethod
    def over(cls, features: ReIDModel, outputs: int = 1, codebook: Codebook | None = None) -> Self:
        """A metric over these features, with a random map."""
        model = cls(features, outputs, _shape(codebook), **features.preprocessing)
        model.codebook = codebook
        return model

    def arguments(self) -> dict[str, Any]:
        return {"features": network_of(self.features), "outputs": self.channels[0], "codebook": _shape(self.codebook)}

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.mapped(self.frames(pixels))

    def frames(self, pixels: torch.Tensor) -> torch.Tensor:
        """The features, without the repeats that pad them."""
        return self.features.encode(pixels)[:, : self.frame_size].float()

    def mapped(self, frames: torch.Tensor) -> torch.Tensor:
        with torch.autocast(frames.device.type, enabled=False):  # the map magnifies small differences
            centred = (frames if self.codebook is None else self.codebook(frames)) - self.origin
            channels = zip(centred.split(self.inputs, dim=1), self.linear_map.split(self.inputs), strict=True)
            return torch.cat([channel @ part for channel, part in channels], dim=1).repeat(1, self.modes)


def _shape(codebook: Codebook | None) -> list[int] | None:
    return None if codebook is None else [codebook.means.shape[1], len(codebook.means)]
