"""Multi-channel means as a model."""

from collections.abc import Sequence
from typing import Any

import torch

from reid_zoo.descriptors import mcm
from reid_zoo.io.images import Size
from reid_zoo.models.handcrafted.base import MEAN, STD, on_the_cpu
from reid_zoo.networks.modes import ModeModel


class MCM(ModeModel):
    """A track is a Gaussian mixture of `modes` components in each of colour, shape and texture, kept as its means."""

    architecture = "mcm"

    def __init__(
        self, modes: int = 3, input_size: Size = mcm.SIZE, mean: Sequence[float] = MEAN, std: Sequence[float] = STD
    ) -> None:
        super().__init__(input_size, mean, std)
        self.set_layout(mcm.CHANNELS, modes)

    def arguments(self) -> dict[str, Any]:
        return {"modes": self.modes}

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        return on_the_cpu(mcm.describe, pixels).repeat(1, self.modes)
