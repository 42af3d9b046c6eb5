"""Joints, viewpoint and silhouette, and how they follow an image that is moved or mirrored."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F

from reid_zoo.data.augment import warp

# COCO's order: nose, eyes, ears, shoulders, elbows, wrists, hips, knees, ankles; of each pair, the left comes first.
NOSE, EYE, EAR, SHOULDER, ELBOW, WRIST, HIP, KNEE, ANKLE = 0, 1, 3, 5, 7, 9, 11, 13, 15
JOINTS = 17
LIMBS = ((EYE, EAR), (SHOULDER, ELBOW), (ELBOW, WRIST), (SHOULDER, HIP), (HIP, KNEE), (KNEE, ANKLE))
BONES = (
    *((start + side, end + side) for start, end in (*LIMBS, (EAR, SHOULDER)) for side in (0, 1)),
    *((NOSE, EYE), (NOSE, EYE + 1), (SHOULDER, SHOULDER + 1), (HIP, HIP + 1)),
)

MASK_SIZE = (64, 32)


class Body(NamedTuple):
    """What is known of the person in each of N crops. NaN stands for a yaw or mask that an estimator does not give.

    Inside the zoo, joints run from -1 to 1 across the crop and masks have `MASK_SIZE`. Users get them in pixels.
    """

    joints: torch.Tensor  # (N, 17, 2): x and y
    confidence: torch.Tensor  # (N, 17): from 0 to 1
    yaw: torch.Tensor  # (N,): degrees in [-180, 180]; 0 faces the camera, 90 the picture's right
    mask: torch.Tensor  # (N, H, W): from 0 to 1

    @classmethod
    def unknown(cls, count: int) -> Self:
        return cls(
            torch.zeros(count, JOINTS, 2),
            torch.zeros(count, JOINTS),
            torch.full((count,), torch.nan),
            torch.full((count, *MASK_SIZE), torch.nan),
        )

    @classmethod
    def joined(cls, bodies: Iterable[Body]) -> Self:
        parts = zip(cls.unknown(0), *bodies, strict=True)
        return cls(*(torch.cat([batch.float().cpu() for batch in part]) for part in parts))

    @classmethod
    def unpacked(cls, rows: torch.Tensor) -> Self:
        shapes = [part.shape[1:] for part in cls.unknown(0)]
        parts = rows.float().split([shape.numel() for shape in shapes], dim=1)
        return cls(*(part.reshape(-1, *shape) for part, shape in zip(parts, shapes, strict=True)))

    def packed(self) -> torch.Tensor:
        """One row of float16 a crop."""
        return torch.cat([part[..., None].flatten(1) for part in self], dim=1).half()

    def rows(self, index: torch.Tensor | slice | list[int]) -> Body:
        return Body(*(part[index] for part in self))

    def to(self, device: torch.device) -> Body:
        return Body(*(part.to(device) for part in self))

    def warped(self, geometry: torch.Tensor) -> Body:
        """After `warp` has applied `geometry` to the images. A joint that has left the crop has no confidence."""
        scale, shift = geometry.diagonal(dim1=1, dim2=2)[:, None], geometry[:, None, :, 2]
        mirrored = scale[:, :, 0] < 0
        joints = (torch.where(mirrored[..., None], _mirrored(self.joints), self.joints) - shift) / scale
        confidence = torch.where(mirrored, _mirrored(self.confidence), self.confidence)
        yaw = torch.where(mirrored[:, 0], -self.yaw, self.yaw)
        return Body(joints, confidence * (joints.abs() <= 1).all(dim=2), yaw, warp(self.mask[:, None], geometry)[:, 0])

    def mask_at(self, size: Iterable[int]) -> torch.Tensor:
        return F.interpolate(self.mask[:, None], tuple(size), mode="bilinear")[:, 0]

    @property
    def viewpoint(self) -> torch.Tensor:
        """0 for front, 1 for side or 2 for back, whichever is nearest."""
        return (self.yaw.abs() / 90).round().long()


def _mirrored(values: torch.Tensor) -> torch.Tensor:
    """Left and right swapped in (N, 17, ...). Indexing by a list would wait for the GPU."""
    return torch.cat([values[:, :EYE], values[:, EYE:].unflatten(1, (-1, 2)).flip(2).flatten(1, 2)], dim=1)


def in_pixels(joints: torch.Tensor, sizes: torch.Tensor) -> torch.Tensor:
    """Joints from -1 to 1 as pixels of crops whose `sizes` (N, 2) are width and height."""
    return (joints + 1) / 2 * sizes[:, None]


def from_pixels(joints: torch.Tensor, sizes: torch.Tensor) -> torch.Tensor:
    return 2 * joints / sizes[:, None] - 1
