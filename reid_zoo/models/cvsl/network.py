"""The CVSL network, as it runs after training."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F

from reid_zoo.data.body import HIP, Body
from reid_zoo.io.batches import Images, as_list
from reid_zoo.io.images import Colour, Size
from reid_zoo.models.cvsl.fusion import FusionKind, GatedFusion, WeightedFusion
from reid_zoo.models.cvsl.shape import ShapeBranch, trust_in
from reid_zoo.models.ide.network import IDE
from reid_zoo.models.pose.network import as_pose
from reid_zoo.networks.base import network_of
from reid_zoo.networks.config import build
from reid_zoo.networks.neck import NeckedModel
from reid_zoo.networks.reid import BATCH_SIZE


class Parts(NamedTuple):
    """Embeddings of unit length, and how they were mixed."""

    fused: torch.Tensor
    appearance: torch.Tensor
    shape: torch.Tensor
    shape_weight: torch.Tensor  # from 0 to 1 for each fused feature; appearance has the rest


class CVSL(NeckedModel):
    """An appearance branch, a pose network that feeds a shape branch, and their fusion.

    Args:
        appearance: The arguments of `IDE`.
        pose: The pose network's config.
        fusion: How the branches are joined.
        width: Of the space in which they are mixed; None keeps them side by side.
        limb_widths: Whether the shape branch also measures the mask.
        whole_body: Trust the shape only as far as hips, knees and ankles are all found, not by the mean joint.
    """

    architecture = "cvsl"

    def __init__(
        self,
        appearance: Mapping[str, Any],
        pose: Mapping[str, Any],
        fusion: FusionKind,
        width: int | None,
        input_size: Size,
        mean: Sequence[float],
        std: Sequence[float],
        limb_widths: bool = False,
        whole_body: bool = False,
    ) -> None:
        super().__init__(input_size, mean, std)
        self.whole_body = whole_body
        self.appearance = IDE(**appearance, input_size=input_size, mean=mean, std=std)
        self.pose = as_pose(build(pose)).requires_grad_(False).eval()
        self.shape = ShapeBranch(limb_widths)
        inputs = {"appearance": self.appearance.dimensions, "shape": self.shape.dimensions}
        self.fusion = WeightedFusion(fusion, inputs) if width is None else GatedFusion(fusion, inputs, width)
        mixed = width is not None  # a neck or a map would undo the weighing
        self.add_neck(self.fusion.dimensions, mixed, linear_map=mixed and self.appearance.linear_map is not None)

    def arguments(self) -> dict[str, Any]:
        # These are left out while unset, to keep models' identities.
        optional = {"limb_widths": self.shape.widths, "whole_body": self.whole_body}
        return {
            "appearance": self.appearance.arguments(),
            "pose": network_of(self.pose),
            "fusion": self.fusion.kind,
            "width": self.fusion.width,
        } | {name: value for name, value in optional.items() if value}

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.pose.eval()
        return self

    def branches(self, pixels: torch.Tensor, body: Body, names: Sequence[str]) -> dict[str, torch.Tensor]:
        """The centred features of the named branches."""
        return {
            name: self.shape(body) if name == "shape" else self.appearance.neck(self.appearance.backbone(pixels))
            for name in names
        }

    def trust(self, body: Body) -> torch.Tensor:
        """The confidence (N, 1) in each crop's shape. Without the legs, every other joint lies in the wrong place."""
        joints = trust_in(body)
        if self.whole_body:
            return joints[:, HIP:].unflatten(1, (-1, 2)).amax(dim=2).amin(dim=1, keepdim=True)
        return joints.mean(dim=1, keepdim=True)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        body = self.pose.locate(images)
        return self._fused(self.branches(self.normalise(images), body, self.fusion.branches), body)[0]

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        return self(pixels * self.pixel_std + self.pixel_mean)

    def inspect(
        self, images: Images, *, color: Colour = "rgb", batch_size: int = BATCH_SIZE, progress: bool = False
    ) -> Parts:
        """What `embed` gives, beside each branch's own embedding and the fusion's weights."""
        crops = as_list(images, color)
        widths = self.dimensions, self.appearance.dimensions, self.shape.dimensions, self.dimensions
        with self.inference():
            found = list(self.map_batches(self._parts, crops, batch_size, progress))
        columns = zip((torch.empty(0, width) for width in widths), *found, strict=True)
        return Parts(*(torch.cat([part.float().cpu() for part in column]) for column in columns))

    def shape_evidence(self, paths: Sequence[str]) -> tuple[Body, torch.Tensor]:
        return self.pose.bodies(paths), self.inspect(paths).shape_weight

    def _parts(self, images: torch.Tensor) -> Parts:
        body = self.pose.locate(images)
        features = self.branches(self.normalise(images), body, ("appearance", "shape"))
        fused, weight = self._fused(features, body)
        return Parts(fused, shape_weight=weight, **self._alone(features))

    def _alone(self, features: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        return {name: F.normalize(x) if name == "shape" else self.appearance.finish(x) for name, x in features.items()}

    def _fused(self, features: dict[str, torch.Tensor], body: Body) -> tuple[torch.Tensor, torch.Tensor]:
        if isinstance(self.fusion, WeightedFusion):
            return self.fusion.forward(self._alone(features), self.trust(body))
        mixed, weight = self.fusion(features)
        return self.finish(self.neck(mixed)), weight
