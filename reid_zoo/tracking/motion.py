"""Where a camera's picture has changed."""

import numpy as np

from reid_zoo.io.frames import Frame

MIN_DIFFERENCE = 10  # grey levels, of a cell's mean
NOISE = 8  # times the median difference, beyond which a cell's is no noise
GLOBAL_CHANGE = 3  # a median difference from which the camera has moved or the light has changed
FEWEST_CELLS = 2


class MotionDetector:
    """Compares each frame with the last that had changed, so that slow changes add up."""

    def __init__(self) -> None:
        self.reference = np.empty((0, 0), np.int16)

    def __call__(self, frame: Frame) -> np.ndarray | None:
        """A mask over the cells of `Frame.shades`, or None if nothing has changed."""
        shades = frame.shades()
        changed = np.ones(shades.shape, bool)
        if shades.shape == self.reference.shape:
            difference = np.abs(shades - self.reference)
            if (usual := np.median(difference[::4, ::4])) <= GLOBAL_CHANGE:
                changed = difference > max(MIN_DIFFERENCE, NOISE * usual)
            if np.count_nonzero(changed) < FEWEST_CELLS:
                return None
        self.reference = shades
        return changed
