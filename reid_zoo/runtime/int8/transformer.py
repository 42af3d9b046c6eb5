"""timm's DINOv2 transformer with int8 linear layers. Each token is rounded by its own range."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from reid_zoo.runtime.int8 import kernels
from reid_zoo.runtime.int8.packing import activation_levels, packed

Rounded = tuple[torch.Tensor, np.ndarray]  # uint8 (R, C); each row's lowest value and step (R, 2)


class Transformer:
    def __init__(self, network: Any) -> None:
        self.network, self.blocks = network, [_Block(block) for block in network.blocks]

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        """What `forward_features` gives."""
        # One image at a time: a last bit that depended on the batch would grow with every rounding.
        tokens = self.network._pos_embed(torch.stack([self._embedded(image) for image in pixels]))
        for block in self.blocks:
            block.update(tokens)
        features: torch.Tensor = self.network.norm(tokens)
        return features

    def _embedded(self, image: torch.Tensor) -> torch.Tensor:
        layer = self.network.patch_embed.proj
        side = layer.stride[0]
        patches = image.unfold(1, side, side).unfold(2, side, side).permute(1, 2, 3, 4, 0).flatten(2).flatten(0, 1)
        return F.linear(patches, layer.weight.permute(0, 2, 3, 1).flatten(1), layer.bias)


class _Block:
    def __init__(self, block: Any) -> None:
        self.block, self.heads = block, block.attn.num_heads
        self.qkv, self.project = _Linear(block.attn.qkv), _Linear(block.attn.proj, block.ls1.gamma)
        self.widen, self.narrow = _Linear(block.mlp.fc1), _Linear(block.mlp.fc2, block.ls2.gamma)

    def update(self, tokens: torch.Tensor) -> None:
        """Of tokens (N, T, C), in place."""
        images, length, width = tokens.shape
        rows = tokens.view(-1, width)
        by_head = torch.empty(3 * self.heads, images, length, width // self.heads)
        kernels.restore(*self.qkv(_rounded(self.block.norm1(rows))), by_head.numpy())
        queries, keys, values = by_head.view(3, self.heads * images, length, -1)
        # For so few tokens this is twice as fast as `scaled_dot_product_attention`.
        weights = torch.bmm(queries, keys.transpose(1, 2)).mul_(self.block.attn.scale).softmax(dim=2)
        attended = torch.bmm(weights, values).view(self.heads, len(rows), -1).transpose(0, 1).reshape(rows.shape)
        kernels.add_restored(*self.project(_rounded(attended)), rows.numpy())

        products, ranges, sums, bias = self.widen(_rounded(self.block.norm2(rows)))
        hidden = torch.empty(products.shape, dtype=torch.uint8)
        kernels.gelu_to_bytes(products, ranges, sums, bias, activation_levels(), hidden.numpy())
        kernels.add_restored(*self.narrow((hidden, ranges)), rows.numpy())


class _Linear:
    """A layer whose outputs are multiplied by `gain`. Calling it gives what the kernels restore the outputs from."""

    def __init__(self, layer: nn.Linear, gain: torch.Tensor | float = 1.0) -> None:
        self.weight = packed(layer)
        self.scale = self.weight.scale * gain
        self.sums, self.bias = (self.weight.sums * gain).numpy(), (layer.bias * gain).numpy()

    def __call__(self, rounded: Rounded) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self.weight.times(rounded[0], self.scale).numpy(), rounded[1], self.sums, self.bias


def _rounded(rows: torch.Tensor) -> Rounded:
    integers, ranges = torch.empty(rows.shape, dtype=torch.uint8), np.empty((len(rows), 2), np.float32)
    kernels.to_bytes(rows.numpy(), activation_levels(), integers.numpy(), ranges)
    return integers, ranges
