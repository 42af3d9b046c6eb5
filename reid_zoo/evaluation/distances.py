"""Distances between embeddings, a bounded block at a time."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

Distance = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

BLOCK_ELEMENTS = 7_500_000  # under the 32 MB from which malloc takes fresh pages for every block
MIN_BLOCK_ROWS = 64  # a thinner matrix product is limited by memory bandwidth
ROWS_IN_CACHE = 512


def squared_blocks(queries: torch.Tensor, gallery: torch.Tensor, distance: Distance | None) -> Iterator[torch.Tensor]:
    """Yield squared distances for successive rows of queries: Euclidean, unless `distance` is given.

    A negative distance keeps its sign, so that any `distance` keeps its order.
    """
    blocks = queries.split(max(MIN_BLOCK_ROWS, BLOCK_ELEMENTS // len(gallery)))
    if distance is not None:
        for block in blocks:
            yield _checked_square(torch.as_tensor(distance(block, gallery)), (len(block), len(gallery)))
        return
    # Far from the origin, |q|² + |g|² - 2qg loses the distance to rounding.
    origin = gallery[0]
    gallery = gallery - origin
    lengths = torch.cat([part.square().sum(dim=1) for part in gallery.split(ROWS_IN_CACHE)])
    for block in blocks:
        block = block - origin
        yield torch.addmm(lengths, block, gallery.T, alpha=-2).add_(block.square().sum(1, keepdim=True))


def spans(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All numbers from each start up to its stop, in one array; and before it, which span each is in."""
    lengths = stops - starts
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) + (stops - lengths.cumsum())[owners]


def _checked_square(distances: torch.Tensor, shape: tuple[int, int]) -> torch.Tensor:
    if distances.shape != shape:
        raise ValueError(f"distance must return queries x gallery, {shape}; it returned {tuple(distances.shape)}.")
    if distances.isnan().any():
        raise ValueError("distance returned NaN.")
    distances = distances.cpu().double()  # squaring in float32 would turn neighbours into ties
    return distances * distances.abs()


def cosine_of(distance: float) -> float:
    """Between two embeddings of unit length that lie so far apart."""
    return 1 - distance**2 / 2
