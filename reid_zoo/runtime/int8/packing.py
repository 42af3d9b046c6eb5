"""Weights in the layout of oneDNN's integer products, and how many levels the activations may have."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.utils.weak import WeakTensorKeyDictionary

from reid_zoo.runtime.int8.rounding import LARGEST, quantised_weight


class Packed(NamedTuple):
    integers: torch.Tensor
    scale: torch.Tensor  # (outputs,), like the two below
    zeros: torch.Tensor
    sums: np.ndarray  # of each output's rounded weights

    def times(self, rows: torch.Tensor) -> torch.Tensor:
        """uint8 (R, inputs) to float32 (R, outputs)."""
        product: torch.Tensor = torch.ops.onednn.qlinear_pointwise.default(
            rows, 1.0, 0, self.integers, self.scale, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return product


_packed = WeakTensorKeyDictionary()


def packed(layer: nn.Linear | nn.Conv2d, size: tuple[int, ...] = (), zero: int = 0) -> Packed:
    """Kept until the weight changes, and shared by the models that share it.

    A convolution needs the height and width of its input, or oneDNN would rearrange the weights in every call.
    Without them it is taken for a linear layer on flattened patches. `zero` is the byte that stands for 0.
    """
    weight = layer.weight
    stamp = stamp_of(weight), sample_of(weight).tobytes(), size, zero
    kept: tuple[object, Packed] | None = _packed.get(weight)
    if kept is None or kept[0] != stamp:
        _packed[weight] = kept = stamp, _pack(layer, size, zero)
    return kept[1]


def stamp_of(weight: torch.Tensor) -> tuple[int, int]:
    """A value that changes with the weight, except after fused optimisers and writes through `.data`."""
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version


def sample_of(weight: torch.Tensor) -> np.ndarray:
    """A view of a few of its values, which show the changes that `stamp_of` misses."""
    return weight.detach().numpy()[:: 1 + len(weight) // 4, :: 1 + weight.shape[1] // 4]


def convolved(maps: torch.Tensor, layer: nn.Conv2d, gain: torch.Tensor) -> torch.Tensor:
    """uint8 (N, H, W, inputs) to float32 (N, outputs, H, W), with a `gain` for each output and no bias."""
    weight = packed(layer, maps.shape[1:3])
    operands = maps.permute(0, 3, 1, 2), 1.0, 0, weight.integers, weight.scale * gain, weight.zeros
    products: torch.Tensor = torch.ops.onednn.qconv_pointwise(
        *operands, None, layer.stride, layer.padding, layer.dilation, 1, 1.0, 0, torch.float32, "none", [], ""
    )
    return products


@cache
def operators_work() -> bool:
    """Try each int8 operator and check its result. They are private to torch, so any release may change them."""
    layer, maps = _ones(), torch.ones(1, 2, 2, 64, dtype=torch.uint8)
    try:
        products = packed(layer).times(maps.flatten(0, 2)), convolved(maps, layer, torch.ones(64))
        return all(bool((product.round() == 64).all()) for product in products)
    except AttributeError, RuntimeError, TypeError:
        return False


@cache
def activation_levels() -> np.float32:
    """255, or 127 on a processor without VNNI, where the sum of two products would overflow 16 bits."""
    product = _pack(_ones(), ())._replace(scale=torch.ones(64)).times(torch.full((64, 64), 255, dtype=torch.uint8))
    return np.float32(255 if (product == 64 * 255 * LARGEST).all() else 127)


def _ones() -> nn.Conv2d:
    layer: nn.Conv2d = nn.utils.skip_init(nn.Conv2d, 64, 64, 1)  # so that no random numbers are drawn
    nn.init.ones_(layer.weight)
    return layer


def _pack(layer: nn.Linear | nn.Conv2d, size: tuple[int, ...], zero: int = 0) -> Packed:
    integers, scale = quantised_weight(layer.weight)
    scale = scale.flatten()
    if isinstance(layer, nn.Linear) or not size:
        arranged = torch.ops.onednn.qlinear_prepack(integers.flatten(1), None)
    else:
        geometry = layer.stride, layer.padding, layer.dilation, layer.groups, [1, layer.in_channels, *size]
        arranged = torch.ops.onednn.qconv_prepack(integers.contiguous(), scale, 1.0, zero, *geometry)
    sums = integers.flatten(1).sum(dim=1, dtype=torch.int32) * scale
    return Packed(arranged, scale, torch.zeros(len(scale), dtype=torch.int32), sums.numpy())
