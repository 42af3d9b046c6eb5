"""Maximally stable colour regions (Forssén, CVPR 2007), at SDALF's settings."""

from typing import NamedTuple

import numba
import numpy as np
from scipy import ndimage, special

from reid_zoo.descriptors.axes import Axes

STEPS = 200
QUANTILES = special.chdtri(3, 1 - np.arange(1, STEPS) / STEPS) / 3  # of chi-squared with three degrees, over its mean
SMOOTHING = special.softmax(-np.square([-1, 0, 1]) / (2 * 0.6))
RESTARTING_GROWTH, MIN_AGE, MIN_MARGIN = 1.05, 2, 0.003
MIN_AREA, MIN_SECOND_MOMENT = 15, 0.5625
SAME_PLACE, SAME_AREA, SAME_COLOUR = 10, 0.4, 0.1
# What a region remembers of its present run of slow growth.
FIRST_AREA, FIRST_STEP, BEST_SLOPE, LAST_AREA, LAST_TOUCHED = range(5)


class Regions(NamedTuple):
    """The most stable first."""

    centres: np.ndarray  # (R, 2): x and y in pixels
    colours: np.ndarray  # (R, 3): mean RGB
    spreads: np.ndarray  # (R, 2, 2): covariance of x and y


def stable_regions(rgb: np.ndarray, mask: np.ndarray, axes: Axes) -> Regions:
    """The stable colour regions in the foreground of an image (H, W, 3) from 0 to 1, by head, torso and legs."""
    y, x = np.indices(mask.shape)
    pixel_moments = np.dstack([np.ones_like(x), x, y, rgb, x * x, x * y, x * y, y * y])
    found = np.concatenate([_in_part(rgb[part], mask[part], pixel_moments[part]) for part in axes.parts])
    found = found[np.argsort(-found[:, -1], kind="stable"), :-1]
    areas, means = found[:, 0], found[:, 1:] / found[:, :1]
    centres, colours = means[:, :2], means[:, 2:5]
    spreads = means[:, 5:].reshape(-1, 2, 2) - centres[:, :, None] * centres[:, None]
    thick = np.linalg.eigvalsh(spreads)[:, 0] > MIN_SECOND_MOMENT
    alike = (
        (np.linalg.norm(centres[:, None] - centres, axis=2) < SAME_PLACE)
        & (np.abs(areas[:, None] / areas - 1) < SAME_AREA)
        & (np.linalg.norm(colours[:, None] - colours, axis=2) < SAME_COLOUR)
    )
    kept = thick & ~(np.tril(alike, -1) & thick).any(axis=1)
    return Regions(centres[kept], colours[kept], spreads[kept])


def _in_part(rgb: np.ndarray, mask: np.ndarray, pixel_moments: np.ndarray) -> np.ndarray:
    pixels = np.arange(mask.size).reshape(mask.shape)
    edges, contrasts = [], []
    for first, second in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        a, b, inside = rgb[first], rgb[second], mask[first] & mask[second]
        contrast = np.sqrt((np.square(a - b) / (a + b + 1e-6)).sum(axis=2))
        contrasts.append(ndimage.correlate(contrast, np.outer(SMOOTHING, SMOOTHING))[inside])
        edges.append(np.stack([pixels[first][inside], pixels[second][inside]], axis=1))
    contrast = np.concatenate(contrasts)
    order = np.argsort(contrast)
    # A flat part is one region, which stays as it is across all thresholds.
    thresholds = max(contrast.sum() / max(len(contrast), 1), 2 * MIN_MARGIN) * QUANTILES
    thresholds = np.append(thresholds, contrast.max(initial=thresholds[-1]))
    ends = np.searchsorted(contrast[order], thresholds, side="right")
    return _evolve(np.concatenate(edges)[order], ends, thresholds, pixel_moments.reshape(mask.size, -1).copy())


@numba.njit(cache=True, nogil=True)
def _evolve(edges: np.ndarray, ends: np.ndarray, thresholds: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Merge across `edges` in order, and return the moments and the margin of each run's most stable state."""
    pixels, width = moments.shape
    parents, touched = np.arange(pixels), np.empty(pixels, np.int64)
    runs, best, found = np.full((pixels, 5), -1.0), np.zeros((pixels, width)), np.empty((pixels, width + 1))
    count = 0

    def root(pixel: int) -> int:
        while parents[pixel] != pixel:
            parents[pixel] = parents[parents[pixel]]
            pixel = parents[pixel]
        return pixel

    def span(region: int, step: int) -> float:
        return float(thresholds[step] - thresholds[int(runs[region, FIRST_STEP])])

    def consider(region: int, step: int) -> None:
        """The state that `region` has kept until `step`."""
        area, first_area = moments[region, 0], runs[region, FIRST_AREA]
        if step - runs[region, FIRST_STEP] > MIN_AGE and area < 2 * first_area:
            slope = (area - first_area) / span(region, step)
            if slope < runs[region, BEST_SLOPE]:
                runs[region, BEST_SLOPE] = slope
                for moment in range(width):
                    best[region, moment] = moments[region, moment]

    def closed(region: int, step: int, count: int) -> int:
        if count < pixels and best[region, 0] > MIN_AREA and span(region, step) > MIN_MARGIN:
            for moment in range(width):
                found[count, moment] = best[region, moment]
            found[count, width] = span(region, step)
            count += 1
        best[region, 0] = 0
        return count

    for step in range(len(ends)):
        changed = 0
        for edge in range(ends[step - 1] if step else 0, ends[step]):
            large, small = root(edges[edge, 0]), root(edges[edge, 1])
            if large == small:
                continue
            for region in (large, small):
                if runs[region, LAST_TOUCHED] != step:
                    consider(region, step)
                    runs[region, LAST_TOUCHED], runs[region, LAST_AREA] = step, moments[region, 0]
                    touched[changed] = region
                    changed += 1
            if runs[large, LAST_AREA] < runs[small, LAST_AREA]:
                large, small = small, large
            count = closed(small, step, count)
            parents[small] = large
            for moment in range(width):
                moments[large, moment] += moments[small, moment]
        for region in touched[:changed]:
            if parents[region] == region and moments[region, 0] > RESTARTING_GROWTH * runs[region, LAST_AREA]:
                count = closed(region, step, count)
                runs[region, FIRST_AREA], runs[region, FIRST_STEP] = moments[region, 0], step
                runs[region, BEST_SLOPE] = np.inf
    for region in range(pixels):
        if parents[region] == region:
            consider(region, len(ends) - 1)
            count = closed(region, len(ends) - 1, count)
    return found[:count]
