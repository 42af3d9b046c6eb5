"""SDALF's axes: the rows between head, torso and legs, and the columns about which the last two are symmetric."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

HIGHEST_NECK = 5


class Axes(NamedTuple):
    neck: int
    waist: int
    torso: int
    legs: int

    @property
    def parts(self) -> tuple[slice, slice, slice]:
        """The rows of head, torso and legs."""
        return slice(0, self.neck), slice(self.neck, self.waist), slice(self.waist, None)


def find_axes(hsv: np.ndarray, mask: np.ndarray) -> Axes:
    """The body's axes in an image (H, W, 3) with its foreground (H, W), found by trying every row and column."""
    person, band = hsv * mask[..., None], len(mask) // 4
    colour, area = _differences(person, mask)
    waist = band + int(np.argmin(area - colour))
    above = np.concatenate([np.zeros(band + 1), mask.sum(axis=1).cumsum()])
    rows = np.arange(HIGHEST_NECK, waist - band // 2) + band
    neck = HIGHEST_NECK + int(np.argmax(above[rows + band] - 2 * above[rows] + above[rows - band]))
    torso, legs = (_symmetry(person[part], mask[part]) for part in (slice(neck, waist), slice(waist, None)))
    return Axes(neck, waist, torso, legs)


def _symmetry(person: np.ndarray, mask: np.ndarray) -> int:
    colour, area = _differences(person.swapaxes(0, 1), mask.T)
    # Two sides of background are alike too, so an axis must run through the person.
    band = mask.shape[1] // 4
    through = mask.mean(axis=0)[band : band + len(area)]
    return band + int(np.argmin(np.where(through >= through.max() / 2, colour + area, np.inf)))


def _differences(person: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Between the mirrored bands above and below each row of the middle half: in colour, and in foreground area."""
    band, width = len(mask) // 4, mask.shape[1]
    rows = person.reshape(len(mask), -1)
    lengths = np.square(rows).sum(axis=1)
    between_rows = lengths[:, None] + lengths - 2 * rows @ rows.T
    axes, steps = np.arange(band, len(mask) - band + 1)[:, None], np.arange(band)
    colour = np.sqrt(between_rows[axes - 1 - steps, axes + steps].mean(axis=1).clip(min=0) / width)
    areas = sliding_window_view(mask.mean(axis=1), band).mean(axis=1)
    return colour, np.abs(areas[band:] - areas[:-band])
