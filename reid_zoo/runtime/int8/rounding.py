"""Floats as int8 with a scale. Training, inference and checkpoint files round weights alike."""

import torch

LARGEST = 127


def quantised(values: torch.Tensor, largest: torch.Tensor | None = None) -> tuple[torch.Tensor, torch.Tensor]:
    """The integers, and the scale that restores them. `largest` is by default each row's greatest magnitude."""
    scale = (values.abs().amax(dim=-1, keepdim=True) if largest is None else largest).clamp(min=1e-30) / LARGEST
    return (values * scale.reciprocal()).round_().to(torch.int8), scale


def quantised_weight(weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The integers, and a scale for each output. Their product is exact, so a second rounding changes nothing."""
    integers, scale = quantised(weight.detach().flatten(1))
    short = (scale.view(torch.int32) & ~0xFF).view(torch.float32)  # 16 significant bits, and 7 for the integer
    return integers.view(weight.shape), short.view(-1, *[1] * (weight.ndim - 1))
