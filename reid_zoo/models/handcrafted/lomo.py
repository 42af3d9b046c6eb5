"""LOMO as a model."""

from collections.abc import Sequence
from typing import Any

import torch

from reid_zoo.descriptors import lomo
from reid_zoo.io.images import Size
from reid_zoo.models.handcrafted.base import MEAN, STD, on_the_cpu
from reid_zoo.networks.modes import ModeModel


class LOMO(ModeModel):
    """The LOMO descriptor, which is meant to be matched through a learnt metric."""

    architecture = "lomo"

    def __init__(self, input_size: Size = lomo.SIZE, mean: Sequence[float] = MEAN, std: Sequence[float] = STD) -> None:
        super().__init__(input_size, mean, std)
        self.set_layout([lomo.DIMENSIONS], modes=1)

    def arguments(self) -> dict[str, Any]:
        return {}

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        return on_the_cpu(lomo.lomo, pixels)
