"""The last steps that the classifying methods share."""

import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.networks.reid import ReIDModel


class NeckedModel(ReIDModel):
    """Ends in an optional batch-norm neck and learnt linear map, then scaling to unit length."""

    neck: nn.Module
    linear_map: torch.Tensor | None
    neck_width: int

    def add_neck(self, dimensions: int, bn_neck: bool, linear_map: bool) -> None:
        self.neck_width = self.dimensions = dimensions
        self.neck = batch_norm_neck(dimensions) if bn_neck else nn.Identity()
        self.register_buffer("linear_map", torch.eye(dimensions) if linear_map else None)

    def finish(self, centred: torch.Tensor) -> torch.Tensor:
        """The embeddings for what `neck` has put out."""
        return F.normalize(centred if self.linear_map is None else centred @ self.linear_map, dim=1)


def batch_norm_neck(dimensions: int) -> nn.BatchNorm1d:
    neck = nn.BatchNorm1d(dimensions)
    neck.bias.requires_grad_(False)  # keeps the features centred, which cosine ranking relies on
    return neck
