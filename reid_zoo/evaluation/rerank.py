"""k-reciprocal re-ranking (Zhong et al., CVPR 2017) on sparse matrices."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse

from reid_zoo.evaluation.distances import Distance, squared_blocks

K1 = 20
K2 = 6
ORIGINAL_WEIGHT = 0.3


def reranked_rows(queries: torch.Tensor, gallery: torch.Tensor, distance: Distance | None) -> Iterator[np.ndarray]:
    """Yield each query's re-ranked distances to the gallery. Queries influence one another."""
    items = torch.cat([queries, gallery])
    nearest, farthest = _neighbours(items, distance)
    members = _expanded_reciprocal_sets(nearest)
    weights = _weighted(members, items, farthest, distance)
    local = _as_sets(nearest[:, :K2])
    weights = (local @ weights) / min(K2, len(items))
    by_column = weights[len(queries) :].tocsc()
    originals = (row for block in squared_blocks(queries, gallery, distance) for row in block.cpu().numpy())
    for query, original in enumerate(originals):
        own = slice(*weights.indptr[query : query + 2])
        shared = by_column[:, weights.indices[own]]
        smaller = np.minimum(shared.data, np.repeat(weights.data[own], np.diff(shared.indptr)))
        overlap = np.bincount(shared.indices, smaller, minlength=len(gallery))
        jaccard = 1 - overlap / (2 - overlap)
        yield (1 - ORIGINAL_WEIGHT) * jaccard + ORIGINAL_WEIGHT * original / farthest[query]


def _neighbours(items: torch.Tensor, distance: Distance | None) -> tuple[np.ndarray, np.ndarray]:
    """Each item's K1 + 1 nearest items, itself first, and its largest squared distance."""
    nearest = np.empty((len(items), min(K1 + 1, len(items))), np.int64)
    farthest = np.empty(len(items))
    start = 0
    for block in squared_blocks(items, items, distance):
        if block.min() < -block.max().abs() / 1000:  # beyond rounding error
            raise ValueError("Re-ranking needs a distance that is never negative.")
        rows = slice(start, start + len(block))
        farthest[rows] = block.amax(1).cpu().numpy()
        block.diagonal(start).fill_(-torch.inf)
        nearest[rows] = block.topk(nearest.shape[1], largest=False).indices.cpu().numpy()
        start = rows.stop
    return nearest, np.where(farthest > 0, farthest, 1)


def _as_sets(columns: np.ndarray) -> sparse.csr_array:
    count, width = columns.shape
    starts = np.arange(count + 1) * width
    return sparse.csr_array((np.ones(columns.size, np.float32), columns.flatten(), starts), shape=(count, count))


def _expanded_reciprocal_sets(nearest: np.ndarray) -> sparse.csr_array:
    wide, narrow = (sets.multiply(sets.T) for sets in (_as_sets(nearest), _as_sets(nearest[:, : K1 // 2 + 1])))
    adopted = (wide @ narrow.T).multiply(wide).tocsr()
    adopted.data = (3 * adopted.data > 2 * narrow.sum(axis=1)[adopted.indices]).astype(np.float32)
    adopted.eliminate_zeros()
    return (wide + adopted @ narrow).tocsr()


def _weighted(
    members: sparse.csr_array, items: torch.Tensor, farthest: np.ndarray, distance: Distance | None
) -> sparse.csr_array:
    """Weigh each set's members by their closeness to its owner, so that every row sums to 1."""
    sets = torch.as_tensor(members.indices, device=items.device).split(np.diff(members.indptr).tolist())
    squared = np.empty(members.nnz)
    for owner, columns in enumerate(sets):
        block = next(squared_blocks(items[owner : owner + 1], items[columns], distance))
        squared[slice(*members.indptr[owner : owner + 2])] = block[0].cpu().numpy()
    sizes = np.diff(members.indptr)
    closeness = np.exp(-squared / np.repeat(farthest, sizes))
    closeness /= np.repeat(np.add.reduceat(closeness, members.indptr[:-1]), sizes)
    return sparse.csr_array((closeness, members.indices, members.indptr), shape=members.shape)
