"""Joining the two branches."""

from typing import Literal, get_args

import torch
from torch import nn

FusionKind = Literal["adaptive", "concatenation", "appearance", "shape"]

HIDDEN = 128
FIRST_LEANING = -2.0  # logit of the shape's weight: appearance begins pretrained, shape as noise


class Fusion(nn.Module):
    """Projects each branch to one space, and mixes them with a weight for each feature of each crop.

    The other kinds serve ablations: the projections side by side, or one of them alone.
    """

    def __init__(self, kind: FusionKind, inputs: dict[str, int], dimensions: int) -> None:
        super().__init__()
        if kind not in get_args(FusionKind):
            raise ValueError(f"fusion must be one of {', '.join(get_args(FusionKind))}; got {kind!r}.")
        self.kind, self.width = kind, dimensions
        self.branches = [kind] if kind in inputs else list(inputs)
        self.dimensions = dimensions * (2 if kind == "concatenation" else 1)
        self.projections = nn.ModuleDict({b: nn.Linear(inputs[b], dimensions, bias=False) for b in self.branches})
        for projection in self.projections.children():
            nn.init.orthogonal_(projection.get_parameter("weight"))  # keeps what a pretrained branch knows
        if kind == "adaptive":
            last = nn.Linear(HIDDEN, dimensions)
            nn.init.constant_(last.bias, FIRST_LEANING)
            self.gate = nn.Sequential(nn.Linear(2 * dimensions, HIDDEN), nn.GELU(), last, nn.Sigmoid())

    def forward(self, features: dict[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        """The fused features (N, dimensions), and the shape's weight in each. The rest is appearance's."""
        projected = {name: self.projections[name](features[name]).float() for name in self.branches}
        both = torch.cat(list(projected.values()), dim=1)
        if self.kind != "adaptive":
            return both, torch.cat([torch.full_like(x, name == "shape") for name, x in projected.items()], dim=1)
        weight = self.gate(both).float()
        return weight * projected["shape"] + (1 - weight) * projected["appearance"], weight
