"""Joining the two branches."""

from typing import Literal, get_args

import torch
from torch import nn

FusionKind = Literal["adaptive", "concatenation", "appearance", "shape"]

HIDDEN = 128
FIRST_LEANING = -2.0  # logit of the shape's weight: appearance begins pretrained, shape as noise


class WeightedFusion(nn.Module):
    """Keeps the branches side by side, so that two crops' cosine is a weighted mean of the branches' cosines.

    "adaptive" weighs the shape by `odds`, less as its joints are doubtful. The other kinds serve ablations.
    """

    odds: torch.Tensor  # of the shape against appearance

    def __init__(self, kind: FusionKind, inputs: dict[str, int]) -> None:
        super().__init__()
        self.kind, self.width, self.branches = kind, None, _branches(kind, inputs)
        self.dimensions = sum(inputs[name] for name in self.branches)
        self.register_buffer("odds", torch.ones(()))

    def forward(self, embeddings: dict[str, torch.Tensor], trust: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """From the branches' embeddings and the `trust` (N, 1) in the shape: the fused ones, and the shape's weight."""
        fixed = torch.full_like(trust, self.branches.count("shape") / len(self.branches))
        weight = 1 - 1 / (1 + self.odds * trust.square()) if self.kind == "adaptive" else fixed
        shares = {"appearance": 1 - weight, "shape": weight}
        fused = torch.cat([embeddings[name] * shares[name].sqrt() for name in self.branches], dim=1)
        return fused, weight.expand_as(fused)


class GatedFusion(nn.Module):
    """As the paper: projects each branch to one space, and mixes them with a weight for each feature of each crop.

    The other kinds serve ablations: the projections side by side, or one of them alone.
    """

    def __init__(self, kind: FusionKind, inputs: dict[str, int], dimensions: int) -> None:
        super().__init__()
        self.kind, self.width, self.branches = kind, dimensions, _branches(kind, inputs)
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


def _branches(kind: FusionKind, inputs: dict[str, int]) -> list[str]:
    if kind not in get_args(FusionKind):
        raise ValueError(f"fusion must be one of {', '.join(get_args(FusionKind))}; got {kind!r}.")
    return [kind] if kind in inputs else list(inputs)
