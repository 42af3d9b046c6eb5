"""The linear algebra that the learners share."""

from typing import NamedTuple

import torch

NEGLIGIBLE = 1e-6  # of the largest variance; float32 cannot resolve less
ROWS_AT_ONCE = 2**14


class Scatters(NamedTuple):
    """Mean outer products of the differences within pairs that show one person, and two."""

    same: torch.Tensor
    different: torch.Tensor


def principal_axes(vectors: torch.Tensor, count: int | None = None) -> torch.Tensor:
    """Orthonormal directions (D, k) of most variance: at most `count`, and no more than the vectors (N, D) span."""
    mean, wide = vectors.mean(dim=0), vectors.shape[1] > len(vectors)
    products = outer_sum((vectors - mean).T) if wide else outer_sum(vectors, mean)
    variances, directions = (part.flip(-1) for part in torch.linalg.eigh(products))
    spanned = int((variances > NEGLIGIBLE * variances[0].clamp(min=NEGLIGIBLE)).sum())
    if not spanned:
        raise ValueError("All the images give the same features, so there is nothing to learn from.")
    kept = slice(min(spanned, count or spanned))
    if not wide:
        return directions[:, kept].to(vectors)
    return (vectors - mean).T @ (directions[:, kept] * variances[kept].rsqrt()).to(vectors)


def outer_sum(vectors: torch.Tensor, origin: torch.Tensor | float = 0) -> torch.Tensor:
    """The sum of the vectors' outer products, in float64 and with no copy of them all."""
    total = vectors.new_zeros(vectors.shape[1], vectors.shape[1], dtype=torch.float64)
    for block in vectors.split(ROWS_AT_ONCE):
        block = block - origin
        total += block.T @ block
    return total


def group_means(vectors: torch.Tensor, groups: torch.Tensor) -> torch.Tensor:
    """A row for each number of `groups` (N,), which count from 0."""
    sizes = groups.bincount()
    return vectors.new_zeros(len(sizes), vectors.shape[1]).index_add_(0, groups, vectors) / sizes.clamp(min=1)[:, None]


def group_labels(labels: torch.Tensor, groups: torch.Tensor) -> torch.Tensor:
    """For each number of `groups` (N,), the one of `labels` (N,) that its members share."""
    return labels.new_empty(int(groups.max()) + 1).scatter_(0, groups, labels)


def group_members(groups: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """For each number of `groups` (N,), its rows in order."""
    return groups.argsort(stable=True).split(groups.bincount().tolist())


def labelled_scatters(vectors: torch.Tensor, people: torch.Tensor, cameras: torch.Tensor) -> Scatters:
    """Over all pairs from two different cameras, without listing them."""
    vectors = vectors.double()
    views = torch.stack([people, cameras], dim=1).unique(dim=0, return_inverse=True)[1]
    groupings = people, views, torch.zeros_like(people), cameras
    sums, counts = zip(*(_pairs_within(vectors, groups) for groups in groupings), strict=True)
    same, crossing = counts[0] - counts[1], counts[2] - counts[3]
    if not 0 < same < crossing:
        raise ValueError(
            "A metric needs two people, and somebody seen twice, by different cameras if there are several."
        )
    return Scatters((sums[0] - sums[1]) / same, (sums[2] - sums[3] - sums[0] + sums[1]) / (crossing - same))


def as_map(metric: torch.Tensor) -> torch.Tensor:
    """L (D, k) for which |xL|² = x M xᵀ. Directions in which M is not positive are dropped, as no map has them."""
    weights, directions = torch.linalg.eigh((metric + metric.T) / 2)
    kept = weights > 1e-10 * weights[-1].abs()
    if not kept.any():
        raise ValueError("In these features different people are no farther apart than one person's images.")
    return directions[:, kept] * weights[kept].sqrt()


def ridged(matrix: torch.Tensor, amount: torch.Tensor | float) -> torch.Tensor:
    return matrix + amount * torch.eye(len(matrix), dtype=matrix.dtype)


def _pairs_within(vectors: torch.Tensor, groups: torch.Tensor) -> tuple[torch.Tensor, int]:
    sizes = groups.bincount()
    deviations = (vectors - group_means(vectors, groups)[groups]) * sizes[groups, None].double().sqrt()
    return deviations.T @ deviations, int((sizes * (sizes - 1)).sum()) // 2
