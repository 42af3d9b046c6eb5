"""New clothes for the people of a batch, so that data in which nobody changes can teach a model to look past them."""

import torch
import torch.nn.functional as F

from reid_zoo.data.body import ANKLE, HIP, NOSE, SHOULDER, Body
from reid_zoo.data.draws import donors, uniform

# Where parts lie in a usual crop, from -1 at its top to 1. They stand in for joints that were not found.
USUAL_LEVELS = {(NOSE, SHOULDER): -0.8, (SHOULDER, SHOULDER + 2): -0.6, (HIP, HIP + 2): 0.0, (ANKLE, ANKLE + 2): 0.85}
USUAL_CONFIDENCE = 0.05
KEPT_TROUSERS, KEPT_SHOES = 0.2, 0.5
ONLY_DYED, ONLY_BORROWED, PATTERNED = 0.25, 0.35, 0.25  # shares of the garments; the rest are borrowed and dyed
BACKGROUND_MARGIN = 0.3  # of the width, on either side


def repainted(images: torch.Tensor, body: Body, chance: float) -> torch.Tensor:
    """Give each of the RGB images (N, 3, H, W), with this `chance`, a new top and mostly new trousers.

    Head, silhouette and background stay. The result is float32, in [0, 255].
    """
    images = images.float()
    chosen = uniform(images, 0, 1) < chance
    shoes = (uniform(images, 0, 1) > KEPT_SHOES).float()
    top, bottom = garments(body, images, waist_shift=uniform(images, -0.1, 0.1), hem_shift=shoes)
    for garment, painted in ((top, chosen), (bottom, chosen & (uniform(images, 0, 1) > KEPT_TROUSERS))):
        images = torch.lerp(images, _cloth(images, garment), garment * painted)
    return images


def garments(
    body: Body, images: torch.Tensor, waist_shift: torch.Tensor | float = 0, hem_shift: torch.Tensor | float = 0
) -> tuple[torch.Tensor, torch.Tensor]:
    """How far each pixel (N, 1, H, W) belongs to the top, and to the trousers."""
    head, shoulders, hips, ankles = (_level(body, slice(*joints), usual) for joints, usual in USUAL_LEVELS.items())
    rows = torch.linspace(-1, 1, images.shape[2], device=images.device)[:, None]
    collar, waist, hem = torch.lerp(head, shoulders, 0.55), hips + waist_shift, ankles + hem_shift
    # A little beyond the outline, or a rim of the old colour would give the person away.
    person = ((body.mask_at(images.shape[2:])[:, None] - 0.3) / 0.25).clamp(0, 1) * (rows > collar)
    return person * (rows <= waist), person * (rows > waist) * (rows < hem)


def mean_colour(images: torch.Tensor, region: torch.Tensor) -> torch.Tensor:
    """(N, 3, 1, 1). An empty region gives 0."""
    return (images * region).sum((2, 3), keepdim=True) / region.sum((2, 3), keepdim=True).clamp(min=1e-3)


def _level(body: Body, joints: slice, usual: float) -> torch.Tensor:
    weights = body.confidence[:, joints]
    total = (body.joints[:, joints, 1] * weights).sum(dim=1) + usual * USUAL_CONFIDENCE
    return (total / (weights.sum(dim=1) + USUAL_CONFIDENCE)).view(-1, 1, 1, 1)


def _cloth(images: torch.Tensor, garment: torch.Tensor) -> torch.Tensor:
    """Folds and prints come from other crops of the batch: a model would learn to recognise flat paint."""
    margin = int(BACKGROUND_MARGIN * images.shape[3])
    fabric = F.pad(donors(images)[..., margin : images.shape[3] - margin], (margin, margin, 0, 0), mode="reflect")
    kind = uniform(images, 0, 1)
    fabric = images.where(kind < ONLY_DYED, fabric)
    cloth = fabric + (_colour(images) - mean_colour(fabric, garment)) * (kind < 1 - ONLY_BORROWED)
    cloth = torch.lerp(cloth, _colour(images), _pattern(images) * (uniform(images, 0, 1) < PATTERNED))
    light = images.mean(dim=1, keepdim=True)
    return (cloth + uniform(images, -0.5, 0.7).clamp(min=0) * (light - mean_colour(light, garment))).clamp(0, 255)


def _colour(images: torch.Tensor) -> torch.Tensor:
    return torch.lerp(uniform(images, 0, 255), uniform(images, 0, 255, channels=3), uniform(images, 0, 1))


def _pattern(images: torch.Tensor) -> torch.Tensor:
    """Stripes, or where both waves are short, checks."""
    rows, columns = (torch.linspace(0, 1, side, device=images.device) for side in images.shape[2:])
    down = torch.cos(uniform(images, 10, 150) * rows[:, None] + uniform(images, 0, 7))
    across = torch.cos(uniform(images, -75, 75).clamp(min=0) * columns)
    return torch.sigmoid(6 * down * across) * uniform(images, 0.2, 0.9)
