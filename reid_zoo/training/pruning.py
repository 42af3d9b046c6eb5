"""Narrower MLPs for a trained vision transformer, by the Optimal Brain Surgeon (Hassibi and Stork, 1993)."""

from typing import Any

import torch
from torch import nn

from reid_zoo.networks.backbone import Backbone, resize_mlp

DAMPING = 1e-3  # of the mean variance, which is added to each unit's
CROPS_AT_ONCE = 32


@torch.no_grad()
def prune_mlps(backbone: Backbone, width: int, pixels: torch.Tensor) -> None:
    """Keep `width` hidden units in each block, refitted on these normalised crops to make up for the others."""
    blocks = backbone.network.blocks
    for block, (mean, covariance) in zip(blocks, _hidden_statistics(backbone, pixels), strict=True):
        first, second = block.mlp.fc1, block.mlp.fc2
        kept, weight = _pruned(second.weight, getattr(block.ls2, "gamma", mean.new_ones(1)), covariance, width)
        resize_mlp(block.mlp, width)
        block.mlp.fc1.load_state_dict({name: tensor[kept] for name, tensor in first.state_dict().items()})
        block.mlp.fc2.load_state_dict({"weight": weight, "bias": second(mean) - weight @ mean[kept]})
    backbone.mlp_width = width


def _hidden_statistics(backbone: Backbone, pixels: torch.Tensor) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """The mean and the covariance of each block's hidden units."""
    sums: dict[nn.Module, Any] = {block.mlp.fc2: (0, 0, 0) for block in backbone.network.blocks}

    def add(layer: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        (count, total, products), hidden = sums[layer], inputs[0].flatten(0, 1)
        sums[layer] = count + len(hidden), total + hidden.sum(dim=0), products + hidden.T @ hidden

    hooks = [layer.register_forward_pre_hook(add) for layer in sums]
    for batch in pixels.split(CROPS_AT_ONCE):
        backbone.eval()(batch)
    for hook in hooks:
        hook.remove()
    return [(total / n, products / n - torch.outer(total, total) / n**2) for n, total, products in sums.values()]


def _pruned(
    weight: torch.Tensor, gain: torch.Tensor, covariance: torch.Tensor, width: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Which inputs a linear layer needs most, and its least-squares weights for those alone."""
    damping = DAMPING * covariance.diag().mean() * torch.eye(len(covariance)).to(covariance)
    precision = torch.linalg.inv((covariance + damping).double()).float()
    weight, kept = weight.clone(), weight.new_ones(len(covariance), dtype=torch.bool)
    for _ in range(len(kept) - width):
        unit = ((gain[:, None] * weight).square().sum(dim=0) / precision.diag()).where(kept, torch.inf).argmin()
        kept[unit], regression = False, precision[unit] / precision[unit, unit]
        for matrix in (weight, precision):
            matrix.addr_(matrix[:, unit].clone(), regression, alpha=-1)
    return kept, weight[:, kept]
