"""Crops from a frame and a detector's boxes."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch

from reid_zoo.data.images import OneImage, read_image

Boxes = torch.Tensor | np.ndarray | Sequence[Sequence[float]]
Colour = Literal["bgr", "rgb"]


def crops_in(frame: OneImage, xyxy: Boxes, colour: Colour) -> list[np.ndarray]:
    """RGB views of the frame, clipped to it. A box with no area inside, or with NaN, gives an array with no pixels."""
    if colour not in ("bgr", "rgb"):
        raise ValueError(f'color must be "bgr" or "rgb"; got {colour!r}.')
    if not isinstance(frame, np.ndarray):
        frame = np.asarray(read_image(frame))  # files and PIL images know their own order
    elif frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3:
        raise ValueError(f"Expected a uint8 frame of shape (H, W, 3); got {frame.dtype} of shape {frame.shape}.")
    elif colour == "bgr":
        frame = frame[..., ::-1]
    boxes = np.asarray(xyxy.tolist() if isinstance(xyxy, torch.Tensor) else xyxy, dtype=np.float64)
    if boxes.size and boxes.shape[1:] != (4,):
        raise ValueError(f"Expected boxes (N, 4) as left, top, right, bottom in pixels; got shape {boxes.shape}.")
    boxes = boxes.reshape(-1, 4)
    inside = np.where(np.isnan(boxes).any(axis=1, keepdims=True), 0, boxes).clip(0, frame.shape[1::-1] * 2)
    return [frame[top:bottom, left:right] for left, top, right, bottom in inside.round().astype(int)]
