"""timm's ResNet-50 with int8 convolutions and folded batch norm. Each image is rounded by its own range."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from reid_zoo.runtime.int8 import kernels
from reid_zoo.runtime.int8.packing import activation_levels, convolved


class _Maps(NamedTuple):
    """Activations (N, H, W, C), which shortcuts take unrounded."""

    floats: torch.Tensor
    integers: torch.Tensor
    steps: np.ndarray


class ResNet:
    def __init__(self, network: Any) -> None:
        self.network = network
        stages = network.layer1, network.layer2, network.layer3, network.layer4
        self.blocks = [_Bottleneck(block) for stage in stages for block in stage]

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        """What `forward_features` gives."""
        # One image at a time: a last bit that depended on the batch would grow with every rounding.
        stem = torch.cat([self.network.maxpool(self.network.bn1(self.network.conv1(x))) for x in pixels.split(1)])
        maps = _activated(stem, np.ones(len(stem), np.float32), np.zeros(stem.shape[1], np.float32))
        for block in self.blocks:
            maps = block(maps)
        return maps.floats.permute(0, 3, 1, 2)


class _Bottleneck:
    def __init__(self, block: Any) -> None:
        self.layers = [_Conv(getattr(block, f"conv{n}"), getattr(block, f"bn{n}")) for n in (1, 2, 3)]
        self.shortcut = None if block.downsample is None else _Conv(*block.downsample)

    def __call__(self, maps: _Maps) -> _Maps:
        first, second, third = self.layers
        shortcut = maps.floats if self.shortcut is None else self.shortcut.linear(maps)
        return third(second(first(maps)), shortcut)


class _Conv:
    def __init__(self, layer: nn.Conv2d, norm: Any) -> None:
        self.layer, self.gain = layer, norm.weight * (norm.running_var + norm.eps).rsqrt()
        self.bias = norm.bias - norm.running_mean * self.gain

    def __call__(self, maps: _Maps, shortcut: torch.Tensor | None = None) -> _Maps:
        return _activated(self._products(maps), maps.steps, self.bias.numpy(), shortcut)

    def linear(self, maps: _Maps) -> torch.Tensor:
        products = self._products(maps).permute(0, 2, 3, 1)
        return products.mul_(torch.from_numpy(maps.steps).view(-1, 1, 1, 1)).add_(self.bias)

    def _products(self, maps: _Maps) -> torch.Tensor:
        return convolved(maps.integers, self.layer, self.gain)


def _activated(
    products: torch.Tensor, steps: np.ndarray, bias: np.ndarray, shortcut: torch.Tensor | None = None
) -> _Maps:
    floats = products.permute(0, 2, 3, 1).contiguous()
    integers = torch.empty(floats.shape, dtype=torch.uint8)
    added = None if shortcut is None else _by_position(shortcut)
    steps = kernels.relu_and_quantise(
        _by_position(floats), steps, bias, added, activation_levels(), _by_position(integers)
    )
    return _Maps(floats, integers, steps)


def _by_position(maps: torch.Tensor) -> np.ndarray:
    return maps.flatten(1, 2).numpy()
