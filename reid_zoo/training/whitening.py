"""A learnt linear map that plays down the directions in which one person's images differ."""

import torch
from torch import nn

WINDOW_BATCHES = 200  # features drift as they are learnt, so older batches fade


class WithinPersonScatter(nn.Module):
    """A running sum of how features deviate from their person's mean in each batch. It needs no pass of its own."""

    scatter: torch.Tensor

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.register_buffer("scatter", torch.zeros(dimensions, dimensions))

    @torch.no_grad()
    def forward(self, features: torch.Tensor, people: torch.Tensor) -> None:
        with torch.autocast(features.device.type, enabled=False):
            features, same = features.float(), (people[:, None] == people).float()
            deviations = features - same @ features / same.sum(dim=1, keepdim=True)
            self.scatter.addmm_(deviations.T, deviations, beta=1 - 1 / WINDOW_BATCHES)

    def whitening(self, strength: float) -> torch.Tensor:
        """(I + strength * S)^(-1/2), with the scatter S scaled to a mean variance of 1."""
        if not self.scatter.isfinite().all():
            raise ValueError(
                "The features hold NaN or infinite values: training has diverged. Lower the learning rate."
            )
        variances, directions = torch.linalg.eigh(self.scatter.cpu().double())
        relative = variances.clamp(min=0) / variances.mean().clamp(min=torch.finfo(torch.float32).tiny)
        return (directions * (1 + strength * relative).rsqrt() @ directions.T).to(self.scatter)
