"""Losses that several methods share."""

import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.data.loaders import TrainBatch

NEVER = -1e4  # a logit with no effect; unlike -inf, it leaves gradients finite where a row has no rival


class Loss(nn.Module):
    """A further term for a recipe's `extra_losses`. A subclass implements `forward`.

    Args:
        weight: By which it is multiplied.
    """

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    def build(self, dimensions: int, people: int) -> None:
        """Create any weights of its own, for features of this size and so many training people."""

    def forward(self, features: torch.Tensor, batch: TrainBatch) -> torch.Tensor:
        """One number, from the features (N, D) of the labelled crops, whose people are `batch.people` (N,)."""
        raise NotImplementedError


def contrastive_loss(logits: torch.Tensor, positives: torch.Tensor, rivals: torch.Tensor) -> torch.Tensor:
    """In each row of `logits` (N, M), every positive is to beat all `rivals`. `positives` are a mask or weights.

    Rows count alike, but for those with no positive or no rival.
    """
    together = logits.masked_fill(~rivals, NEVER).logsumexp(dim=1, keepdim=True)
    weights = positives * rivals.any(dim=1, keepdim=True).float()
    by_row = (F.softplus(together - logits) * weights).sum(dim=1) / weights.sum(dim=1).clamp(min=1e-6)
    return by_row.sum() / weights.any(dim=1).sum().clamp(min=1)


def triplet_loss(features: torch.Tensor, people: torch.Tensor, margin: float | None = None) -> torch.Tensor:
    """Batch-hard triplet loss (Hermans et al., 2017) on features (N, D). Without a `margin`, the soft margin."""
    # In half precision the squares overflow, and at a distance of zero the root has no gradient.
    with torch.autocast(features.device.type, enabled=False):
        features = features.float()
        lengths = features.square().sum(dim=1)
        distances = (lengths[:, None] + lengths - 2 * features @ features.T).clamp(min=1e-12).sqrt()
    same = people[:, None] == people
    gap = distances.masked_fill(~same, 0).amax(dim=1) - distances.masked_fill(same, torch.inf).amin(dim=1)
    return (F.softplus(gap) if margin is None else F.relu(gap + margin)).mean()
