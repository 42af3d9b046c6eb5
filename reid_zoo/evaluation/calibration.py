"""Thresholds, from the distances between strangers."""

import math
from typing import NamedTuple

import numpy as np
import torch

FALSE_ACCEPTS = 0.01
MIN_PAIRS = 300
TAIL_PAIRS = 20  # a quantile rests on at least so many
DEEPEST_TAIL = 1e-4
MAX_CROPS = 3000
FLOOR = 0.1  # of the threshold; a crop must always match itself


class Calibration(NamedTuple):
    threshold: float  # 1% of strangers' crops are closer
    slope: float  # by how much it must fall for a tenth of that rate
    pairs: int


def calibrated(strangers: torch.Tensor) -> Calibration:
    """From the distances (P,) between crops of different people."""
    if len(strangers) < MIN_PAIRS:
        raise ValueError(
            f"A threshold needs {MIN_PAIRS} pairs of different people's crops; there are {len(strangers)}."
        )
    deep = max(DEEPEST_TAIL, TAIL_PAIRS / len(strangers))
    shallow = max(FALSE_ACCEPTS, 3 * deep)
    threshold, far, near = np.quantile(strangers.numpy(), [FALSE_ACCEPTS, shallow, deep], method="lower").tolist()
    return Calibration(threshold, (far - near) / math.log10(shallow / deep), len(strangers))


def stranger_distances(distances: torch.Tensor, people: torch.Tensor) -> torch.Tensor:
    """Of all `distances` (N, N), those between different people, once each."""
    return distances[(people[:, None] != people).triu()]


def threshold_among(candidates: int, threshold: float, slope: float, rival: float = 0) -> float:
    """The distance that a stranger is to undercut, for any of `candidates`, about as seldom as `threshold` for one.

    It is enough to be far nearer than the `rival`, the nearest candidate of another name: in an exponential tail, the
    nearest of any number of strangers leads the next by a given margin equally seldom.
    """
    by_size = threshold - slope * math.log10(max(candidates, 1))
    by_lead = min(threshold, rival + slope * math.log10(FALSE_ACCEPTS))
    return max(by_size, by_lead, FLOOR * threshold)
