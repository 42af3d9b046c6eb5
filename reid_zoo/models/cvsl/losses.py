"""CVSL's contrastive losses. The paper names their pairs; the formulas are this project's."""

import torch
import torch.nn.functional as F

from reid_zoo.training.losses import contrastive_loss

TEMPERATURE = 1 / 16


def viewpoint_loss(features: torch.Tensor, people: torch.Tensor, viewpoints: torch.Tensor) -> torch.Tensor:
    """The same person from another side is to be closer than other people from the same side."""
    logits, same_person, same_view = _logits(features), people[:, None] == people, viewpoints[:, None] == viewpoints
    return contrastive_loss(logits, same_person & ~same_view, ~same_person & same_view)


def look_alike_loss(features: torch.Tensor, people: torch.Tensor, colours: torch.Tensor) -> torch.Tensor:
    """A person's least similar crop is to be closer than the stranger whose clothes' `colours` (N, C) are nearest."""
    logits, same = _logits(features), people[:, None] == people
    look_alike = (colours[:, None] - colours).norm(dim=2).masked_fill(same, torch.inf).argmin(dim=1, keepdim=True)
    return F.softplus(logits.gather(1, look_alike)[:, 0] - logits.masked_fill(~same, torch.inf).amin(dim=1)).mean()


def _logits(features: torch.Tensor) -> torch.Tensor:
    with torch.autocast(features.device.type, enabled=False):
        unit = F.normalize(features.float())
        return unit @ unit.T / TEMPERATURE
