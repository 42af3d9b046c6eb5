"""The IDE network, as it runs after training."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.data.images import Size
from reid_zoo.models.backbone import Backbone, Pooling, timm_config
from reid_zoo.models.base import ReIDModel


class IDE(ReIDModel):
    """A pooled backbone, optionally a batch-norm neck and a learnt linear map, then scaling to unit length.

    `mean` and `std` default to those of the backbone's pretraining. `Backbone` explains the other arguments.
    """

    architecture = "ide"
    linear_map: torch.Tensor | None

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
    ) -> None:
        pretraining = timm_config(backbone)
        super().__init__(input_size, mean or pretraining.mean, std or pretraining.std)
        self.backbone = Backbone(backbone, self.input_size, pooling, last_stride)
        self.dimensions = self.backbone.dimensions
        self.neck = nn.BatchNorm1d(self.dimensions) if bn_neck else nn.Identity()
        if isinstance(self.neck, nn.BatchNorm1d):
            self.neck.bias.requires_grad_(False)  # keeps the features centred, which cosine ranking relies on
        self.register_buffer("linear_map", torch.eye(self.dimensions) if linear_map else None)

    def arguments(self) -> dict[str, Any]:
        return {
            "backbone": self.backbone.name,
            "pooling": self.backbone.pooling,
            "last_stride": self.backbone.last_stride,
            "bn_neck": isinstance(self.neck, nn.BatchNorm1d),
            "linear_map": self.linear_map is not None,
        }

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        features = self.neck(self.backbone(pixels))
        return F.normalize(features if self.linear_map is None else features @ self.linear_map, dim=1)
