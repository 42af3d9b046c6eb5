"""CVSL's contrastive losses. The paper names their pairs; the formulas are this project's."""

import torch
import torch.nn.functional as F

TEMPERATURE = 1 / 16
UNREACHABLE = -1e4  # a logit with no effect; unlike -inf, it leaves gradients finite where a row has no pair


def viewpoint_loss(features: torch.Tensor, people: torch.Tensor, viewpoints: torch.Tensor) -> torch.Tensor:
    """The same person from another side is to be closer than other people from the same side."""
    logits, same_person, same_view = _logits(features), people[:, None] == people, viewpoints[:, None] == viewpoints
    positives, negatives = same_person & ~same_view, ~same_person & same_view
    rivals = logits.masked_fill(~negatives, UNREACHABLE).logsumexp(dim=1, keepdim=True)
    pairs = positives & negatives.any(dim=1, keepdim=True)
    by_anchor = (F.softplus(rivals - logits) * pairs).sum(dim=1) / pairs.sum(dim=1).clamp(min=1)
    return by_anchor.sum() / pairs.any(dim=1).sum().clamp(min=1)


def look_alike_loss(features: torch.Tensor, people: torch.Tensor, colours: torch.Tensor) -> torch.Tensor:
    """A person's least similar crop is to be closer than the stranger whose clothes' `colours` (N, C) are nearest."""
    logits, same = _logits(features), people[:, None] == people
    look_alike = (colours[:, None] - colours).norm(dim=2).masked_fill(same, torch.inf).argmin(dim=1, keepdim=True)
    return F.softplus(logits.gather(1, look_alike)[:, 0] - logits.masked_fill(~same, torch.inf).amin(dim=1)).mean()


def _logits(features: torch.Tensor) -> torch.Tensor:
    with torch.autocast(features.device.type, enabled=False):
        unit = F.normalize(features.float())
        return unit @ unit.T / TEMPERATURE
