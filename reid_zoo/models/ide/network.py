"""The IDE network, as it runs after training."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import nn

from reid_zoo.io.images import Size
from reid_zoo.networks.backbone import Backbone, Pooling, timm_config
from reid_zoo.networks.neck import NeckedModel


class IDE(NeckedModel):
    """A pooled backbone, optionally a batch-norm neck and a learnt linear map, then scaling to unit length.

    `mean` and `std` default to those of the backbone's pretraining. With `mirror`, the features of each crop's mirror
    image are added. With `marks_nobody`, the embedding gains a last number, the chance that the crop shows no person.
    `Backbone` explains the other arguments.
    """

    architecture = "ide"

    def __init__(
        self,
        backbone: str = "resnet50.tv_in1k",
        input_size: Size = (256, 128),
        pooling: Pooling = "avg",
        last_stride: Literal[1, 2] = 2,
        bn_neck: bool = True,
        linear_map: bool = False,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        mirror: bool = False,
        depth: int | None = None,
        marks_nobody: bool = False,
        mlp_width: int | None = None,
    ) -> None:
        pretraining = timm_config(backbone)
        super().__init__(input_size, mean or pretraining.mean, std or pretraining.std)
        self.backbone = Backbone(backbone, self.input_size, pooling, last_stride, depth, mlp_width)
        self.add_neck(self.backbone.dimensions, bn_neck, linear_map)
        self.mirror, self.marks_nobody = mirror, marks_nobody
        if marks_nobody:
            self.nobody = nn.Linear(self.backbone.dimensions, 1)
            self.dimensions += 1

    def arguments(self) -> dict[str, Any]:
        # These are left out while unset, which keeps the identity of models and galleries that never named them.
        optional = {
            "mirror": self.mirror,
            "depth": self.backbone.depth,
            "marks_nobody": self.marks_nobody,
            "mlp_width": self.backbone.mlp_width,
        }
        return {
            "backbone": self.backbone.name,
            "pooling": self.backbone.pooling,
            "last_stride": self.backbone.last_stride,
            "bn_neck": isinstance(self.neck, nn.BatchNorm1d),
            "linear_map": self.linear_map is not None,
        } | {name: value for name, value in optional.items() if value}

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        features = self.backbone(pixels)
        centred = self.neck(features)
        person = self.finish(centred + self.neck(self.backbone(pixels.flip(3))) if self.mirror else centred)
        if not self.marks_nobody:
            return person
        # Still of unit length, so the surer it is of nobody, the farther the crop is from everybody.
        nobody = self.nobody(features).float().sigmoid()
        return torch.cat([person * (1 - nobody.square()).sqrt(), nobody], dim=1)
