"""What the hand-crafted models share."""

from collections.abc import Callable

import torch

# Their descriptors take RGB from 0 to 1.
MEAN, STD = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)


def on_the_cpu(describe: Callable[..., torch.Tensor], *batches: torch.Tensor) -> torch.Tensor:
    """Run a descriptor as it was defined, in float32, wherever and however the model runs."""
    # With each colour in a plane of its own, NumPy compares a pixel's three colours many times faster.
    with torch.autocast("cpu", enabled=False):
        return describe(*(batch.cpu().float().contiguous() for batch in batches)).to(batches[0].device)
