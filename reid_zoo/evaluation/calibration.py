"""Thresholds, from the distances between strangers."""

import math
from typing import NamedTuple

import numpy as np
import torch

FALSE_ACCEPTS = 0.01
MIN_PEOPLE = 10
TAIL_PAIRS = 20  # a quantile rests on at least so many pairs of crops
DEEPEST_TAIL = 1e-4
MAX_CROPS = 3000


class Calibration(NamedTuple):
    threshold: float  # 1% of strangers' crops are closer
    slope: float  # by how much it must fall for a tenth of that rate
    pairs: int
    people: int


def calibrated(distances: torch.Tensor, people: torch.Tensor) -> Calibration:
    """From the distances (N, N) between crops of `people` (N,). Every two people count alike, whatever their crops."""
    _, numbers, crops = people.unique(return_inverse=True, return_counts=True)
    if len(crops) < MIN_PEOPLE:
        raise ValueError(f"A threshold needs {MIN_PEOPLE} people that the model has not seen; there are {len(crops)}.")
    shares = 1 / crops[numbers].double()
    strangers, weights = (stranger_distances(matrix, people).numpy() for matrix in (distances, shares.outer(shares)))
    # Further out, a quantile would only tell how alike the two most similar people happen to be.
    deep = min(0.1, max(DEEPEST_TAIL, TAIL_PAIRS / len(strangers), 0.5 / weights.sum()))
    shallow = max(FALSE_ACCEPTS, 5 * deep)
    rates = [FALSE_ACCEPTS, shallow, deep]
    threshold, far, near = np.quantile(strangers, rates, weights=weights, method="inverted_cdf").tolist()
    return Calibration(threshold, (far - near) / math.log10(shallow / deep), len(strangers), len(crops))


def stranger_distances(distances: torch.Tensor, people: torch.Tensor) -> torch.Tensor:
    """Of all `distances` (N, N), those between different people, once each."""
    return distances[(people[:, None] != people).triu()]


def typical_distance(distances: torch.Tensor, people: torch.Tensor, cameras: torch.Tensor) -> float | None:
    """Between strangers: halfway from the median of all to that within cameras, which supplies the closest."""
    strangers = (people[:, None] != people).triu()
    medians = [distances[pairs].median() for pairs in (strangers, strangers & (cameras[:, None] == cameras))]
    return float(torch.stack(medians).nanmean()) if strangers.any() else None
