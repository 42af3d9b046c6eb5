"""Histograms of windows that overlap by half."""

import torch


def window_histograms(codes: torch.Tensor, bins: int, stride: int, weights: torch.Tensor | None = None) -> torch.Tensor:
    """Count `codes` (N, H, W) in square windows of twice the `stride`: (N, rows, columns, bins)."""
    rows, columns = (side // stride for side in codes.shape[1:])
    down, across = (torch.arange(cells * stride) // stride for cells in (rows, columns))
    slots = (down[:, None] * columns + across) * bins + codes[:, : len(down), : len(across)]
    votes = torch.ones(()) if weights is None else weights[..., : len(down), : len(across)]
    cells = torch.zeros(len(codes), rows * columns * bins)
    cells = cells.scatter_add_(1, slots.flatten(1), votes.expand_as(slots).flatten(1)).view(-1, rows, columns, bins)
    pairs = cells[:, 1:] + cells[:, :-1]
    return pairs[:, :, 1:] + pairs[:, :, :-1]
