"""A ranking loss against the whole training set, where a small batch holds too few hard cases."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.data.loaders import TrainBatch
from reid_zoo.data.samples import Sample, class_numbers
from reid_zoo.training.losses import contrastive_loss

TEMPERATURE = 0.05
MOMENTUM = 0.2


class CameraProxies(nn.Module):
    """Remembers each person as each camera last saw them (Wang et al., 2021, there without labels).

    A crop must be nearer to every proxy of its person than to anybody else's.
    """

    proxies: torch.Tensor
    views: torch.Tensor
    owners: torch.Tensor

    def __init__(self, dimensions: int, samples: Sequence[Sample]) -> None:
        super().__init__()
        views = torch.tensor(class_numbers([(s.person, s.camera) for s in samples]))
        owners = torch.zeros(int(views.max()) + 1, dtype=torch.long)
        owners[views] = torch.tensor(class_numbers([s.person for s in samples]))
        self.register_buffer("views", views, persistent=False)
        self.register_buffer("owners", owners, persistent=False)
        self.register_buffer("proxies", torch.zeros(len(owners), dimensions))

    def forward(self, centred: torch.Tensor, batch: TrainBatch) -> torch.Tensor:
        with torch.autocast(centred.device.type, enabled=False):
            features = F.normalize(centred.float(), dim=1)
            self._remember(features.detach(), self.views[batch.rows])
            similarities = features @ self.proxies.T / TEMPERATURE
        same, seen = batch.people[:, None] == self.owners, self.proxies.any(dim=1)
        return contrastive_loss(similarities, same & seen, ~same & seen)

    def _remember(self, features: torch.Tensor, views: torch.Tensor) -> None:
        latest = F.normalize((views[:, None] == views).float() @ features, dim=1)
        self.proxies[views] = F.normalize(latest.lerp(self.proxies[views], MOMENTUM), dim=1)
