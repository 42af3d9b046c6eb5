"""Colour spaces, each scaled to [0, 1], for images (..., 3) in RGB from 0 to 1."""

from typing import Literal

import numpy as np
from skimage import color, exposure

ColourSpace = Literal["hsv", "rgb", "lab"]

LAB_RANGE, LAB_MIDDLE = 100, np.array([0, 0.5, 0.5], np.float32)  # clothes seldom have a or b beyond ±50


def converted(rgb: np.ndarray, space: ColourSpace) -> np.ndarray:
    if space == "lab":
        return np.clip(color.rgb2lab(rgb) / LAB_RANGE + LAB_MIDDLE, 0, 1)
    return np.asarray(color.rgb2hsv(rgb)) if space == "hsv" else rgb


def equalised(rgb: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """One image (H, W, 3) with the histogram of HSV's V made flat over `mask`. Hue and saturation stay."""
    value = rgb.max(axis=2)
    flat = exposure.equalize_hist((255 * value).round().astype(np.uint8), mask=mask).astype(np.float32)
    return np.clip((rgb + 1e-6) * (flat / (value + 1e-6))[..., None], 0, 1)


def binned(values: np.ndarray, bins: int | np.ndarray) -> np.ndarray:
    return np.minimum(values * bins, bins - 1).astype(np.int64)
