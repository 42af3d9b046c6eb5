"""Task-aligned assignment (Feng et al., 2021): each person is learnt by the anchors that already find them best."""

import torch
import torch.nn.functional as F
from torchvision.ops import generalized_box_iou_loss

from reid_zoo.evaluation.detection import MATCH, SURE

ANCHORS_A_PERSON = 6
OVERLAP_POWER, SCORE_POWER = 6, 0.5
BOX_WEIGHT = 2.5


def detection_losses(
    boxes: torch.Tensor, logits: torch.Tensor, cells: torch.Tensor, labels: torch.Tensor
) -> dict[str, torch.Tensor]:
    """The losses of what `Detector.predict` gives, for labels (N, M, 5) of box and score. Zeros are padding."""
    # Picture by picture, as a crowd has a hundred times the labels of a portrait.
    assigned = (_assigned(*own, cells) for own in zip(boxes.detach(), logits.detach(), labels, strict=True))
    targets, matched, counted = map(torch.stack, zip(*assigned, strict=True))
    total = targets.sum().clamp(min=1)
    return {
        "score": (F.binary_cross_entropy_with_logits(logits, targets, reduction="none") * counted).sum() / total,
        "box": BOX_WEIGHT * (generalized_box_iou_loss(boxes, matched) * targets).sum() / total,
    }


def _assigned(
    boxes: torch.Tensor, logits: torch.Tensor, labels: torch.Tensor, cells: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """For each anchor of one picture: the score that it should give, its person's box, and whether it counts."""
    labels = F.pad(labels[labels[:, 4] > 0], (0, 0, 0, 1))  # never no row
    start, end, sure = labels[:, None, :2], labels[:, None, 2:4], labels[:, 4:] >= SURE
    own, shared = _area(boxes[:, :2], boxes[:, 2:]), _area(start.maximum(boxes[:, :2]), end.minimum(boxes[:, 2:]))
    overlap = shared / (own + _area(start, end) - shared + 1e-6)
    # A cell within the box may answer for it, and so may the nearest cell of a box that is smaller than one.
    near = ((cells[:, :2] - (start + end) / 2).abs() <= (end - start).maximum(cells[:, 2:]) / 2).all(dim=2)
    fit = overlap**OVERLAP_POWER * (logits.sigmoid() + 0.05) ** SCORE_POWER * (near & sure)
    fit = fit * (fit >= fit.topk(ANCHORS_A_PERSON).values[:, -1:])
    overlap = overlap * (fit > 0)
    person, scale = overlap.argmax(dim=0), overlap.amax(dim=1) / fit.amax(dim=1).clamp(min=1e-30)
    targets = fit.gather(0, person[None])[0] * scale[person]
    return targets, labels[person, :4], (targets > 0) | ~((shared > MATCH * own) & ~sure).any(dim=0)


def _area(start: torch.Tensor, end: torch.Tensor) -> torch.Tensor:
    sides = (end - start).clamp(min=0)
    return sides[..., 0] * sides[..., 1]
