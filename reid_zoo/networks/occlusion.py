"""Heat maps by occlusion (Zeiler and Fergus, 2014). They need no gradients, so they work for any model."""

import numpy as np
import torch
import torch.nn.functional as F

from reid_zoo.io.images import Size

CELLS = (12, 6)  # down and across; a patch covers two by two of them


def covered(crop: torch.Tensor) -> torch.Tensor:
    """Copies of a uint8 crop (3, H, W), each with another patch in the crop's mean colour."""
    rows, columns = (
        torch.from_numpy(np.isin(np.arange(side) * cells // side - np.arange(cells - 1)[:, None], (0, 1)))
        for side, cells in zip(crop.shape[1:], CELLS, strict=True)
    )
    patches = (rows[:, None, :, None] & columns[:, None]).flatten(0, 1)[:, None]
    return torch.where(patches, crop.float().mean(dim=(1, 2), keepdim=True).byte(), crop)


def heat_map(losses: torch.Tensor, size: Size) -> torch.Tensor:
    """From how much farther each `covered` copy has moved, to a map (H, W) whose highest value is 1."""
    by_patch = losses.clamp(min=0).view(1, 1, CELLS[0] - 1, CELLS[1] - 1)
    by_cell = F.avg_pool2d(by_patch, 2, stride=1, padding=1, count_include_pad=False)
    heat = F.interpolate(by_cell, size, mode="bilinear")[0, 0]
    return heat / heat.max().clamp(min=1e-12)
