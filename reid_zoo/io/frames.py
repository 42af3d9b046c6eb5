"""Timed frames, whether they come from a file, a folder or a stream."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

CELLS = 240  # along the longer side of `Frame.shades`, in a large frame
SAMPLES = 4  # pixels along each side of a cell, of which it is the mean


class Frame:
    """`number` counts from 1, and `time` is in seconds. The pixels are made only when they are first asked for."""

    def __init__(self, number: int, time: float, pixels: np.ndarray | Callable[[], np.ndarray]) -> None:
        self.number, self.time, self._pixels = number, time, pixels

    @property
    def pixels(self) -> np.ndarray:
        """Upright RGB (H, W, 3)."""
        if callable(self._pixels):
            self._pixels = self._pixels()
        return self._pixels

    def aspect(self, stored: float) -> float:
        """A pixel's width over its height once it is upright, from what its file says."""
        return stored

    def brightness(self) -> np.ndarray:
        """Upright bytes (H, W), in whichever way is cheapest."""
        return self.pixels[..., 1]

    def shades(self) -> np.ndarray:
        """A small grey copy without the sensor's noise, by which a change can be told."""
        plane = self.brightness()
        step = max(1, max(plane.shape) // (CELLS * SAMPLES))
        return np.asarray(Image.fromarray(np.ascontiguousarray(plane[::step, ::step])).reduce(SAMPLES), np.int16)


class Footage:
    """A recording. Frame n, counted from 1, is at `times[n - 1]` seconds after the first."""

    path: Path
    times: np.ndarray
    pixel_aspect = 1.0  # a pixel's width over its height

    def frames(self, numbers: Collection[int] | None = None) -> Iterator[Frame]:
        """Each of these that can be read, in order; by default all."""
        raise NotImplementedError

    def stamp(self) -> Any:
        """A value that changes when the pictures do."""
        status = self.path.stat()
        return str(self.path.resolve()), status.st_size, status.st_mtime_ns, len(self.times)

    def sampled(self, rate: float, among: Collection[int] | None = None) -> list[int]:
        """The numbers of about `rate` frames a second, if possible from `among`."""
        numbers = np.arange(1, len(self.times) + 1)
        slots = np.floor(self.times * rate + 0.02)  # timestamps are rounded, so a frame may come a little early
        order = np.lexsort((numbers, ~np.isin(numbers, numbers if among is None else list(among)), slots))
        return sorted(numbers[order[np.unique(slots[order], return_index=True)[1]]].tolist())
