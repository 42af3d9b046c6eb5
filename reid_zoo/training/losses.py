"""Losses that several methods share."""

import torch
import torch.nn.functional as F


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
