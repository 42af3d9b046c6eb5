"""timm's DINOv2 transformer with int8 linear layers. Each token is rounded by its own range."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from reid_zoo.runtime.int8 import kernels
from reid_zoo.runtime.int8.packing import activation_levels, packed, sample_of, stamp_of

_prepared: WeakKeyDictionary[nn.Module, Transformer] = WeakKeyDictionary()


def transformer(network: nn.Module) -> Transformer:
    """Kept until a weight changes, since to prepare one takes a tenth as long as to embed a crop."""
    if network not in _prepared or not _prepared[network].is_current(network):
        _prepared[network] = Transformer(network)
    return _prepared[network]


class Transformer:
    def __init__(self, network: Any) -> None:
        self.embed, self.blocks = _Linear(network.patch_embed.proj), [_Block(block) for block in network.blocks]
        self.class_token, self.positions, self.norm = network.cls_token, network.pos_embed, network.norm
        self.side = network.patch_embed.patch_size[0]
        # Biases and norms need no samples, as the kernels read them in place.
        self._samples = [sample_of(weight) for weight in network.parameters() if weight.ndim in (2, 4)]
        self._stamp = self._stamp_of(network)

    def is_current(self, network: nn.Module) -> bool:
        return self._stamp == self._stamp_of(network)

    def _stamp_of(self, network: nn.Module) -> list[object]:
        return [*map(stamp_of, network.parameters()), *(sample.tobytes() for sample in self._samples)]

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        """What `forward_features` gives."""
        class_tokens = self.class_token.expand(len(pixels), -1, -1)
        tokens = torch.cat([class_tokens, self._embedded(pixels)], dim=1) + self.positions
        rows = tokens.flatten(0, 1).numpy()
        narrow, wide = (np.empty((len(rows), width), np.uint8) for width in self.blocks[0].widths)
        ranges = np.empty((len(rows), 2), np.float32)  # each row's lowest value and step
        for block in self.blocks:
            block.update(rows, tokens.shape[1], narrow, wide, ranges)
        features: torch.Tensor = self.norm(tokens)
        return features

    def _embedded(self, pixels: torch.Tensor) -> torch.Tensor:
        side = self.side
        patches = pixels.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(0, 2)
        rounded, ranges = np.empty(patches.shape, np.uint8), np.empty((len(patches), 2), np.float32)
        kernels.quantise(patches.contiguous().numpy(), activation_levels(), rounded, ranges)
        tokens = np.zeros((len(patches), len(self.embed.bias)), np.float32)
        kernels.add_dequantised(*self.embed(rounded, ranges), np.ones_like(self.embed.bias), tokens)
        return torch.from_numpy(tokens).unflatten(0, (len(pixels), -1))


class _Block:
    def __init__(self, block: Any) -> None:
        attention, mlp = block.attn, block.mlp
        self.layers = [_Linear(layer) for layer in (attention.qkv, attention.proj, mlp.fc1, mlp.fc2)]
        self.norms = [(_array(n.weight), _array(n.bias), np.float32(n.eps)) for n in (block.norm1, block.norm2)]
        self.gains = _array(block.ls1.gamma), _array(block.ls2.gamma)
        self.widths = len(self.layers[1].bias), len(self.layers[2].bias)

    def update(self, rows: np.ndarray, tokens: int, narrow: np.ndarray, wide: np.ndarray, ranges: np.ndarray) -> None:
        """Apply the block in place, to rows of so many `tokens` an image. The other arrays are scratch space."""
        (qkv, project, widen, shrink), levels = self.layers, activation_levels()
        kernels.norm_and_quantise(rows, self.norms[0], levels, narrow, ranges)
        kernels.attend_and_quantise(*qkv(narrow, ranges), tokens, levels, narrow)
        kernels.add_dequantised(*project(narrow, ranges), self.gains[0], rows)
        kernels.norm_and_quantise(rows, self.norms[1], levels, narrow, ranges)
        kernels.gelu_and_quantise(*widen(narrow, ranges), levels, wide)
        kernels.add_dequantised(*shrink(wide, ranges), self.gains[1], rows)


class _Linear:
    """Calling it gives what the kernels restore the layer's outputs from."""

    def __init__(self, layer: nn.Linear) -> None:
        self.weight, self.bias = packed(layer), _array(layer.bias)

    def __call__(self, rows: np.ndarray, ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self.weight.times(torch.from_numpy(rows)).numpy(), ranges, self.weight.sums, self.bias


def _array(weight: torch.Tensor) -> np.ndarray:
    return weight.detach().numpy()
