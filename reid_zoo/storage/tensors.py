"""Weights in the narrowest type that holds them."""

from collections.abc import Mapping

import torch

from reid_zoo.runtime.int8.rounding import quantised_weight

SCALE = ":scale"  # after the name of an int8 matrix, its rows' scales


def stored(weights: Mapping[str, torch.Tensor], half: bool) -> dict[str, torch.Tensor]:
    """The weights in int8 or float16 where that loses nothing. With `half`, other matrices are rounded to float16."""
    return {name + part: t for name, weight in weights.items() for part, t in _narrowed(name, weight, half).items()}


def restored(tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {
        name: tensor * tensors[name + SCALE] if name + SCALE in tensors else tensor
        for name, tensor in tensors.items()
        if not name.endswith(SCALE)
    }


def _narrowed(name: str, tensor: torch.Tensor, half: bool) -> dict[str, torch.Tensor]:
    tensor = tensor.detach().cpu().contiguous()
    if not tensor.isfinite().all():
        raise ValueError(f"The weight {name} holds NaN or infinite values: training has diverged.")
    if tensor.dtype == torch.float32 and tensor.ndim == 2 and tensor.numel():
        integers, scale = quantised_weight(tensor)
        if torch.equal(integers * scale, tensor):
            return {"": integers, SCALE: scale}
    if tensor.is_floating_point() and tensor.ndim > 1:  # norms and biases are few, and keep every bit
        rounded = tensor.half()
        if (half and rounded.isfinite().all()) or torch.equal(rounded.to(tensor.dtype), tensor):
            return {"": rounded}
    return {"": tensor}
