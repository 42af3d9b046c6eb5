"""SDALF's weighted colour histograms, and the Bhattacharyya distance."""

import numpy as np
import torch

from reid_zoo.descriptors.axes import Axes
from reid_zoo.descriptors.colour import ColourSpace, binned, converted

BINS = {"hsv": (16, 16, 4), "rgb": (12, 12, 12), "lab": (4, 16, 16)}
LENGTH = 72
BLOCK_ELEMENTS = 2**23


def weighted_histograms(rgb: np.ndarray, mask: np.ndarray, axes: Axes, space: ColourSpace) -> np.ndarray:
    """Three marginal histograms each of torso and legs, summing to 1. Pixels count less away from the part's axis."""
    bins, width = np.array(BINS[space]), mask.shape[1]
    slots = binned(converted(rgb, space), bins) + bins.cumsum() - bins
    histograms = []
    for part, axis in zip(axes.parts[1:], (axes.torso, axes.legs), strict=True):
        weights = mask[part] * np.exp(-(((np.arange(width) - axis) / (width / 5)) ** 2) / 2)
        counts = np.bincount(slots[part].ravel(), weights.repeat(3), LENGTH // 2)
        histograms.append(counts / max(counts.sum(), 1e-9))
    both = np.concatenate(histograms)
    return both / max(both.sum(), 1e-9)


def nearest_histograms(queries: torch.Tensor, gallery: torch.Tensor) -> torch.Tensor:
    """For each histogram of sets (Q, S, B), the Bhattacharyya distance (Q, S, G) to the nearest of a set (G, S, B).

    Rows of zeros pad a set, and are at distance 1 from everything.
    """
    used = max(1, int(gallery.any(dim=2).sum(dim=1).max()))
    roots = gallery[:, :used].sqrt().transpose(0, 1).flatten(0, 1)
    rows = queries.flatten(0, 1)
    filled, overlaps = rows.any(dim=1).nonzero()[:, 0], rows.new_zeros(len(rows), len(gallery))
    for block in filled.split(max(1, BLOCK_ELEMENTS // len(roots))):
        overlaps[block] = (rows[block].sqrt() @ roots.T).unflatten(1, (used, len(gallery))).amax(dim=1)
    return (1 - overlaps).clamp(min=0).sqrt().unflatten(0, queries.shape[:2])
