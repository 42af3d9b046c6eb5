"""Crops from a frame and a detector's boxes."""

import warnings
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from reid_zoo.io.images import Colour, OneImage, as_array

Boxes = ArrayLike
BoxFormat = Literal["xyxy", "xywh", "cxcywh"]

FRACTIONS = 1.5  # boxes with no larger number are not in pixels; a detector's may reach a little beyond 1


def crops_in(frame: OneImage, boxes: Boxes, colour: Colour, form: BoxFormat = "xyxy") -> list[np.ndarray]:
    """RGB views of the frame, clipped to it. A box with no area inside, or with NaN, gives an array with no pixels."""
    pixels, corners = as_array(frame, colour), as_corners(boxes, form)
    inside = np.where(np.isnan(corners).any(axis=1, keepdims=True), 0, corners).clip(0, pixels.shape[1::-1] * 2)
    return [pixels[top:bottom, left:right] for left, top, right, bottom in inside.round().astype(int)]


def as_floats(given: Any) -> np.ndarray:
    """From lists, arrays, or tensors on any device."""
    return np.asarray(given.tolist() if hasattr(given, "device") else given, np.float64)


def as_corners(given: Boxes, form: BoxFormat = "xyxy") -> np.ndarray:
    """Left, top, right and bottom (N, 4)."""
    if form not in get_args(BoxFormat):
        raise ValueError(f"format must be one of {', '.join(get_args(BoxFormat))}; got {form!r}.")
    boxes = as_floats(given)
    if boxes.size and boxes.shape[1:] != (4,):
        raise ValueError(f"Expected boxes (N, 4) in pixels; got shape {boxes.shape}.")
    boxes = boxes.reshape(-1, 4)
    if 0 < np.abs(np.nan_to_num(boxes)).max(initial=0) <= FRACTIONS:
        raise ValueError(
            "The boxes lie between 0 and 1. Expected pixels: multiply them by the frame's width and height."
        )
    first, second = boxes[:, :2], boxes[:, 2:]
    if form == "xyxy":
        if (second < first).any():
            message = (
                'A box ends before it begins, so it is empty. If these are x, y, width, height, pass format="xywh".'
            )
            warnings.warn(message, stacklevel=4)
        return boxes
    start = first - second / 2 if form == "cxcywh" else first
    return np.hstack([start, start + second])
