"""The clothes-based adversarial loss, CAL (Gu et al., CVPR 2022)."""

import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.training.losses import contrastive_loss

SCALE = 16
SPREAD = 0.1  # share of the target that goes to all of a person's outfits alike


class ClothesAdversary(nn.Module):
    """A classifier of outfits, which the features learn to leave unsure among each person's own.

    Args:
        dimensions: Of the features.
        owners: The person (C,) of each outfit.
    """

    owners: torch.Tensor

    def __init__(self, dimensions: int, owners: torch.Tensor) -> None:
        super().__init__()
        self.register_buffer("owners", owners)
        self.weight = nn.Parameter(F.normalize(torch.randn(len(owners), dimensions)))

    def forward(self, features: torch.Tensor, outfits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The loss that trains only the classifier, and the loss that trains only the features."""
        features, weight = F.normalize(features.float()), F.normalize(self.weight)
        own = self.owners[outfits, None] == self.owners
        return (
            F.cross_entropy(SCALE * features.detach() @ weight.T, outfits),
            adversarial_loss(SCALE * (features @ weight.detach().T).float(), outfits, own),
        )


def adversarial_loss(logits: torch.Tensor, outfits: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
    """Each of a person's `own` outfits (N, C) is to beat all other people's; most of all the one being worn."""
    target = (1 - SPREAD) * F.one_hot(outfits, own.shape[1]) + SPREAD * own / own.sum(dim=1, keepdim=True)
    return contrastive_loss(logits, target, ~own)
