"""timm's MobileNetV2 with int8 convolutions and folded batch norm.

ReLU6 bounds the wide maps within a block, so they stay in bytes. The narrow ones between blocks are floats, which each
block rounds by their own range.
"""

from typing import Any

import torch
from torch import nn

from reid_zoo.runtime.int8 import kernels
from reid_zoo.runtime.int8.packing import activation_levels, packed

NOMINAL_SIZE = (32, 32)  # for which weights are arranged; other sizes take the same arrangement
CEILING = 6.0


class MobileNet:
    def __init__(self, network: Any) -> None:
        first, *others = (block for stage in network.blocks for block in stage)
        self.blocks = [
            _Block([(network.conv_stem, network.bn1), (first.conv_dw, first.bn1), (first.conv_pw, first.bn2)])
        ]
        self.blocks += [_Block([(b.conv_pw, b.bn1), (b.conv_dw, b.bn2), (b.conv_pwl, b.bn3)]) for b in others]
        self.skips = [False, *(block.has_skip for block in others)]

    def __call__(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        """The last maps at each stride from 4, as `Pyramid.levels` gives them."""
        maps, levels = pixels, []
        for block, skip in zip(self.blocks, self.skips, strict=True):
            if block.halves:
                levels.append(maps)
            maps = block(maps).add_(maps) if skip else block(maps)
        return [*levels[1:], maps]


class _Block:
    def __init__(self, layers: list[tuple[nn.Conv2d, Any]]) -> None:
        self.levels, self.halves = float(activation_levels()), layers[1][0].stride[0] == 2
        self.zero = int(self.levels + 1) // 2
        self.convolutions = [_Conv(*layer, zero) for layer, zero in zip(layers, (self.zero, 0, 0), strict=True)]

    def __call__(self, maps: torch.Tensor) -> torch.Tensor:
        expand, spatial, project = self.convolutions
        values, bounded = maps.permute(0, 2, 3, 1).contiguous(), CEILING / self.levels  # the order of its memory
        integers = torch.empty(values.shape, dtype=torch.uint8)
        step = kernels.quantise_about(values.numpy().ravel(), self.zero, integers.numpy().ravel())
        return project(spatial(expand(integers.permute(0, 3, 1, 2), step, bounded), bounded, bounded), bounded)


class _Conv:
    def __init__(self, layer: nn.Conv2d, norm: Any, zero: int) -> None:
        gain, weight = norm.weight * (norm.running_var + norm.eps).rsqrt(), packed(layer, NOMINAL_SIZE, zero)
        self.operands = zero, weight.integers, weight.scale * gain, weight.zeros, norm.bias - norm.running_mean * gain
        self.geometry = layer.stride, layer.padding, layer.dilation, layer.groups

    def __call__(self, integers: torch.Tensor, step: float, next_step: float | None = None) -> torch.Tensor:
        """To bytes of `next_step` after ReLU6; without one, to floats."""
        output = (
            (1.0, 0, torch.float32, "none", []) if next_step is None else (next_step, 0, None, "hardtanh", [0, CEILING])
        )
        maps: torch.Tensor = torch.ops.onednn.qconv_pointwise.default(
            integers, step, *self.operands, *self.geometry, *output, ""
        )
        return maps
