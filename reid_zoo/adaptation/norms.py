"""Fitting a backbone's norm layers to a camera.

Batch norm takes the camera's mean and variance. Layer norm keeps no statistics, so its scale and bias are set to give
the camera's features the mean and spread that the whole site's have.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import torch
from timm.layers import LayerNorm2d
from torch import nn

from reid_zoo.networks.backbone import Backbone
from reid_zoo.networks.reid import ReIDModel

Moments = dict[nn.Module, tuple[torch.Tensor, torch.Tensor]]  # variance and mean of each channel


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


def fit_norms(model: ReIDModel, images: torch.Tensor, trust: float, site: Moments) -> None:
    """Move each layer, in turn and by the share `trust`, to suit one batch. The first call fills `site`."""

    def batch_norm(layer: Any, inputs: tuple[torch.Tensor]) -> None:
        for running, seen in zip(_pair(layer), torch.var_mean(inputs[0].float(), (0, 2, 3), correction=0), strict=True):
            running.lerp_(seen, trust)

    def layer_norm(layer: Any, inputs: tuple[torch.Tensor]) -> None:
        features = layer.forward(inputs[0]).float().movedim(1 if isinstance(layer, LayerNorm2d) else -1, -1)
        variance, mean = torch.var_mean(features.flatten(0, -2), dim=0, correction=0)
        site_variance, site_mean = site.setdefault(layer, (variance, mean))
        gain = ((site_variance + 1e-6) / (variance + 1e-6)).clamp(1 / 4, 4) ** (trust / 2)
        layer.weight.mul_(gain)
        layer.bias.sub_(mean).mul_(gain).add_(mean.lerp(site_mean, trust))

    with ExitStack() as hooks, model.inference():
        for layer in _norm_layers(model):
            hook: Callable[..., None] = batch_norm if isinstance(layer, nn.BatchNorm2d) else layer_norm
            hooks.enter_context(layer.register_forward_pre_hook(hook))
        model(images)


def _norm_layers(model: ReIDModel) -> Iterator[nn.Module]:
    """Of the appearance backbones. A pose network's are left as they are."""
    for backbone in (module for module in model.modules() if type(module) is Backbone):
        for layer in backbone.modules():
            if isinstance(layer, nn.BatchNorm2d | nn.LayerNorm) and all(t is not None for t in _pair(layer)):
                yield layer


def _pair(layer: Any) -> tuple[torch.Tensor, torch.Tensor]:
    return (layer.running_var, layer.running_mean) if hasattr(layer, "running_var") else (layer.weight, layer.bias)
