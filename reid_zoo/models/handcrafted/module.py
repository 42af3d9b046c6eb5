"""SDALF under the Trainer."""

from typing import Literal

import torch

from reid_zoo.data.samples import samples_in
from reid_zoo.descriptors.colour import ColourSpace
from reid_zoo.models.handcrafted.sdalf import SDALF, Descriptor
from reid_zoo.models.pose.network import as_pose
from reid_zoo.training.one_pass import OnePassModule
from reid_zoo.zoo.loading import load


class SDALFModule(OnePassModule):
    """There is nothing to learn: `test` needs no checkpoint, and `fit` only saves the chosen variant.

    Args:
        descriptors: Those that are matched: weighted histograms, stable colour regions, recurrent patches.
        colour_space: For all three. By default the authors': HSV for WH, Lab for MSCR and grey for RHSP.
        pattern: MSCR matches regions by row and colour (4), or by column too (5).
        pose: The model that gives the masks.
    """

    def __init__(
        self,
        descriptors: tuple[Descriptor, ...] = ("wh", "mscr", "rhsp"),
        colour_space: ColourSpace | None = None,
        pattern: Literal[4, 5] = 4,
        pose: str = "pose",
    ) -> None:
        super().__init__(SDALF.around(as_pose(load(pose, device="cpu")), descriptors, colour_space, pattern))
        self.has_weights = True

    def paths(self) -> list[str]:
        """One image, as a Trainer must take a step."""
        return [next(iter(self.data.current.train or samples_in(self.data.current.protocols))).path]

    def collect(self, images: torch.Tensor) -> torch.Tensor:
        return self.model.forward(images)

    def conclude(self, collected: torch.Tensor) -> None:
        self.model.record.trained_on.clear()  # so that it is tested on every split
