"""Fitting a backbone's batch norm to a camera.

Layer norm is left as it is: it keeps no statistics of the training cameras, and to shift its output undoes what the
network has learnt about light. It is still stored for each camera, as saved models may have a scale and bias for each.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

from reid_zoo.networks.backbone import Backbone
from reid_zoo.networks.reid import ReIDModel


def statistics_of(model: ReIDModel) -> list[torch.Tensor]:
    """The tensors that differ between cameras."""
    return [tensor for layer in _norm_layers(model) for tensor in _pair(layer)]


def read_statistics(model: ReIDModel) -> torch.Tensor:
    return torch.cat([model.pixel_mean.new_empty(0), *statistics_of(model)]).detach()


@torch.no_grad()
def write_statistics(model: ReIDModel, values: torch.Tensor) -> None:
    tensors = statistics_of(model)
    for tensor, part in zip(tensors, values.split(list(map(len, tensors))), strict=True):
        tensor.copy_(part)


def batch_norms(model: ReIDModel) -> list[nn.Module]:
    return [layer for layer in _norm_layers(model) if isinstance(layer, nn.BatchNorm2d)]


def fit_norms(model: ReIDModel, images: torch.Tensor, trust: float) -> None:
    """Move each layer, in turn and by the share `trust`, to the mean and variance of one batch."""

    def fit(layer: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        for running, seen in zip(_pair(layer), torch.var_mean(inputs[0].float(), (0, 2, 3), correction=0), strict=True):
            running.lerp_(seen, trust)

    with ExitStack() as hooks, model.inference():
        for layer in batch_norms(model):
            hooks.enter_context(layer.register_forward_pre_hook(fit))
        model(images)


def _norm_layers(model: ReIDModel) -> Iterator[nn.Module]:
    """Of the appearance backbones. A pose network's are left as they are."""
    for backbone in (module for module in model.modules() if type(module) is Backbone):
        for layer in backbone.modules():
            if isinstance(layer, nn.BatchNorm2d | nn.LayerNorm) and all(t is not None for t in _pair(layer)):
                yield layer


def _pair(layer: Any) -> tuple[torch.Tensor, torch.Tensor]:
    return (layer.running_var, layer.running_mean) if hasattr(layer, "running_var") else (layer.weight, layer.bias)
