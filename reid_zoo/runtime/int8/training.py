"""Training with int8 products in the linear layers."""

from typing import Any, cast

import torch
from torch import nn

from reid_zoo.runtime.hardware import uses_avx512
from reid_zoo.runtime.int8.rounding import LARGEST, quantised, quantised_weight


class TrainingLinear(nn.Linear):
    """Keeps float weights, but computes all three products of a training step in int8. Pays only when compiled."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if not self.training or input.ndim != 3 or self.bias is None:
            return super().forward(input)
        return cast(torch.Tensor, _Product.apply(input.float(), self.weight, self.bias))


def is_fast(device: torch.device) -> bool:
    return device.type == "cpu" and uses_avx512("vnni") and _products_are_exact()


def begin(network: nn.Module) -> None:
    for layer in _linear_layers(network):
        layer.__class__ = TrainingLinear


@torch.no_grad()
def finish(network: nn.Module) -> None:
    """Leave plain layers, whose weights are rounded and so take a byte each in a checkpoint."""
    for layer in _linear_layers(network):
        layer.__class__ = nn.Linear
        layer.weight.copy_(torch.mul(*quantised_weight(layer.weight)))


def _products_are_exact() -> bool:
    """The operator is private to torch, so any release may drop or change it. Without VNNI, it can overflow."""
    largest = torch.full((1, 64, 64), LARGEST, dtype=torch.int8)
    try:
        return bool((_times(largest, largest[0]) == 64 * LARGEST**2).all())
    except AttributeError, RuntimeError, TypeError:
        return False


def _linear_layers(network: nn.Module) -> list[nn.Linear]:
    return [layer for layer in network.modules() if type(layer) is nn.Linear or type(layer) is TrainingLinear]


class _Product(torch.autograd.Function):
    """`F.linear` on tokens (N, T, C)."""

    @staticmethod
    def forward(ctx: Any, tokens: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        (tokens, token_scale), (weight, weight_scale) = quantised(tokens), quantised(weight)
        ctx.save_for_backward(tokens, token_scale, weight, weight_scale)
        return _times(tokens, weight.T) * token_scale * weight_scale.T + bias

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # The saved scales lie along the axis that is summed over, so they move into the gradient.
        tokens, token_scale, weight, weight_scale = ctx.saved_tensors
        by_token, by_token_scale = quantised(gradient * weight_scale.T)
        # Reducing each image first keeps these passes in the processor's cache.
        scaled = gradient * token_scale
        by_channel, by_channel_scale = quantised(scaled, scaled.abs().amax(dim=1).amax(dim=0))
        for_weight = torch._int_mm(by_channel.flatten(0, 1).T, tokens.flatten(0, 1)) * by_channel_scale[:, None]
        return _times(by_token, weight) * by_token_scale, for_weight, gradient.sum(dim=1).sum(dim=0)


def _times(tokens: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
    return torch._int_mm(tokens.flatten(0, 1), matrix).unflatten(0, tokens.shape[:2])
