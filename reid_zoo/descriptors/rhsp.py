"""SDALF's recurrent high-structured patches: texture that repeats on the torso."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special
from skimage.feature import local_binary_pattern

from reid_zoo.descriptors.axes import Axes

DRAWS, PATCH, WINDOW = 30, (12, 10), (36, 34)
MIN_ENTROPY_BITS, MIN_CORRELATION = 13, 0.4
TURNS = torch.linspace(0, 60, 21).deg2rad()  # about the vertical axis, which narrows a patch
LBP_BINS = 59
BANDWIDTHS, SHIFTS = (25, 10, 45), 8  # of mean shift: rows, columns, LBP counts
# The same draws for every crop, so that its descriptor depends on nothing else.
DOWN, ACROSS = (np.arange(DRAWS) + 0.5) / DRAWS, special.ndtri((np.arange(DRAWS) * 11 % DRAWS + 0.5) / DRAWS)


class Patches(NamedTuple):
    """The most recurrent first."""

    corners: np.ndarray  # (P, 2): top row and left column
    histograms: np.ndarray  # (P, LBP_BINS * channels), each summing to 1


def recurrent_patches(rgb: np.ndarray, channels: np.ndarray, mask: np.ndarray, axes: Axes) -> Patches:
    """Found in an image (H, W, 3) from 0 to 1, and described by the local binary patterns of `channels` (H, W, C)."""
    centres = np.stack([axes.neck + DOWN * (axes.waist - axes.neck), axes.torso + ACROSS * mask.shape[1] / 8], axis=1)
    corners = (centres - np.divide(PATCH, 2)).round().astype(int).clip(0, np.subtract(mask.shape, PATCH))
    entropy = special.entr(_counts(_cut(_bytes(rgb), corners), 256) / np.prod(PATCH)).sum(axis=(1, 2)) / np.log(2)
    corners = corners[(entropy > MIN_ENTROPY_BITS) & (_cut(mask[..., None], corners).mean(axis=(1, 2, 3)) > 0.5)]
    if len(corners):
        recurrence = _recurrence(rgb.mean(axis=2), corners)
        corners = corners[np.argsort(-recurrence, kind="stable")[: np.count_nonzero(recurrence)]]
    if not len(corners):
        return Patches(corners, np.zeros((0, LBP_BINS * channels.shape[2])))
    patterns = np.dstack([local_binary_pattern(c, 8, 1, "nri_uniform") for c in _bytes(channels).transpose(2, 0, 1)])
    counts = _counts(_cut(patterns.astype(int), corners), LBP_BINS).reshape(len(corners), -1)
    kept = _cluster_centres(np.hstack([corners / BANDWIDTHS[:2], counts / BANDWIDTHS[2] / channels.shape[2] ** 0.5]))
    return Patches(corners[kept], counts[kept] / counts[0].sum())


def _recurrence(grey: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """At how many places around it each patch, turned or not, is found again."""
    margins = np.subtract(WINDOW, PATCH) // 2
    padded = np.pad(grey, margins[:, None], mode="edge")
    windows = torch.from_numpy(sliding_window_view(padded, WINDOW)[tuple(corners.T)])
    places = windows.unfold(1, PATCH[0], 1).unfold(2, PATCH[1], 1).flatten(3).flatten(1, 2)
    # Narrowed, a patch takes in columns from beside it: one interpolation matrix a turn.
    columns = (torch.arange(PATCH[1]) - (PATCH[1] - 1) / 2) / TURNS.cos()[:, None] + (WINDOW[1] - 1) / 2
    narrowing = (1 - (columns[..., None] - torch.arange(WINDOW[1])).abs()).clamp(min=0)
    turned = torch.einsum("phw,tcw->pthc", windows.narrow(1, int(margins[0]), PATCH[0]), narrowing).flatten(2)
    templates = F.normalize(turned - turned.mean(dim=2, keepdim=True), dim=2)
    energy = torch.linalg.vector_norm(places, dim=2).square() - places.sum(dim=2).square() / places.shape[2]
    correlation = (places @ templates.mT).abs().mean(dim=2) / energy.clamp(min=1e-3).sqrt()
    return (correlation > MIN_CORRELATION).sum(dim=1).numpy()


def _cluster_centres(points: np.ndarray) -> np.ndarray:
    """Mean shift with a flat kernel of radius 1. Of each cluster of two or more, the point nearest its centre."""
    modes = points
    for _ in range(SHIFTS):
        near = np.linalg.norm(modes[:, None] - points, axis=2) < 1
        modes = near @ points / near.sum(axis=1, keepdims=True).clip(min=1)
    leaders = (np.linalg.norm(modes[:, None] - modes, axis=2) < 0.5).argmax(axis=1)
    clusters = np.flatnonzero(np.bincount(leaders) > 1)
    return np.unique(np.linalg.norm(modes[clusters, None] - points, axis=2).argmin(axis=1))


def _cut(image: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """(P, C, *PATCH)"""
    return np.asarray(sliding_window_view(image, PATCH, axis=(0, 1))[tuple(corners.T)])


def _counts(patches: np.ndarray, bins: int) -> np.ndarray:
    """(P, C, bins)"""
    rows = patches.reshape(-1, PATCH[0] * PATCH[1])
    slots = rows + bins * np.arange(len(rows))[:, None]
    return np.bincount(slots.ravel(), minlength=bins * len(rows)).reshape(*patches.shape[:2], bins)


def _bytes(image: np.ndarray) -> np.ndarray:
    return (255 * image).round().astype(np.uint8)
