"""Thresholds, from the distances between strangers."""

from typing import NamedTuple

import numpy as np
import torch

FALSE_ACCEPTS = 0.01
MIN_PEOPLE = 10
MAX_CROPS = 3000


class Calibration(NamedTuple):
    threshold: float  # 1% of strangers' crops are closer
    slope: float  # by how much it moves for ten times that rate, or a tenth
    pairs: int
    people: int


def calibrated(distances: torch.Tensor, people: torch.Tensor) -> Calibration:
    """Calibrate on the distances (N, N) between crops of `people` (N,). Every two people count alike."""
    _, numbers, crops = people.unique(return_inverse=True, return_counts=True)
    if len(crops) < MIN_PEOPLE:
        raise ValueError(f"A threshold needs {MIN_PEOPLE} people that the model has not seen; there are {len(crops)}.")
    shares = 1 / crops[numbers].double()
    strangers, weights = (stranger_distances(matrix, people).numpy() for matrix in (distances, shares.outer(shares)))
    # Further out, a quantile would only tell how alike the two most similar people happen to be.
    rates = [10 * FALSE_ACCEPTS, FALSE_ACCEPTS]
    laxer, threshold = np.quantile(strangers, rates, weights=weights, method="inverted_cdf").tolist()
    return Calibration(threshold, laxer - threshold, len(strangers), len(crops))


def stranger_distances(distances: torch.Tensor, people: torch.Tensor) -> torch.Tensor:
    """Of all `distances` (N, N), those between different people, once each."""
    return distances[(people[:, None] != people).triu()]


def typical_distance(distances: torch.Tensor, people: torch.Tensor, cameras: torch.Tensor) -> float | None:
    """Between strangers: halfway from the median of all to that within cameras, which supplies the closest."""
    strangers = (people[:, None] != people).triu()
    medians = [distances[pairs].median() for pairs in (strangers, strangers & (cameras[:, None] == cameras))]
    return float(torch.stack(medians).nanmean()) if strangers.any() else None
