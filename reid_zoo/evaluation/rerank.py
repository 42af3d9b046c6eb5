"""k-reciprocal re-ranking (Zhong et al., CVPR 2017) on sparse matrices."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse

from reid_zoo.evaluation.distances import ROWS_IN_CACHE, Distance, spans, squared_blocks

K1 = 20
K2 = 6
ORIGINAL_WEIGHT = 0.3


def reranked_blocks(queries: torch.Tensor, gallery: torch.Tensor, distance: Distance | None) -> Iterator[torch.Tensor]:
    """Yield the re-ranked distances to the gallery for successive rows of queries. Queries influence one another."""
    items = torch.cat([queries, gallery])
    nearest, farthest = _neighbours(items, distance)
    members = _expanded_reciprocal_sets(nearest)
    weights = _weighted(members, items, farthest, distance)
    local = _as_sets(nearest[:, :K2])
    weights = (local @ weights) / min(K2, len(items))
    by_column = weights[len(queries) :].tocsc()
    done = 0
    for block in squared_blocks(queries, gallery, distance):
        rows = slice(done, done + len(block))
        overlaps = torch.from_numpy(np.stack([_overlap(weights, row, by_column) for row in range(done, rows.stop)]))
        # The Jaccard distance, 1 - overlap / (2 - overlap), and the original one, both weighted.
        mixed = (overlaps.to(block.device) - 2).reciprocal_().add_(1).mul_(2 * (1 - ORIGINAL_WEIGHT))
        yield mixed.addcmul_(block, mixed.new_tensor(ORIGINAL_WEIGHT / farthest[rows, None]))
        done = rows.stop


def _overlap(weights: sparse.csr_array, query: int, gallery: sparse.csc_array) -> np.ndarray:
    """For each gallery item, the sum over all items of the smaller of its weight and the query's."""
    own = slice(*weights.indptr[query : query + 2])
    columns = weights.indices[own]
    owners, shared = spans(gallery.indptr[columns], gallery.indptr[columns + 1])
    smaller = np.minimum(gallery.data[shared], weights.data[own][owners])
    return np.bincount(gallery.indices[shared], smaller, minlength=gallery.shape[0]).astype(float, copy=False)


def _neighbours(items: torch.Tensor, distance: Distance | None) -> tuple[np.ndarray, np.ndarray]:
    """Each item's K1 + 1 nearest items, itself first, and its largest squared distance."""
    nearest = np.empty((len(items), min(K1 + 1, len(items))), np.int64)
    farthest = np.empty(len(items))
    start = 0
    for block in squared_blocks(items, items, distance):
        if distance is not None and block.min() < -block.max().abs() / 1000:  # beyond rounding error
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
    sizes = np.diff(members.indptr)
    columns = torch.as_tensor(members.indices, device=items.device)
    if distance is None:
        owners = torch.repeat_interleave(torch.as_tensor(sizes, device=items.device))
        pairs = zip(owners.split(ROWS_IN_CACHE), columns.split(ROWS_IN_CACHE), strict=True)
        parts = (items.index_select(0, a).sub_(items.index_select(0, b)).square_().sum(dim=1) for a, b in pairs)
    else:
        sets = enumerate(columns.split(sizes.tolist()))
        parts = (next(squared_blocks(items[owner : owner + 1], items[own], distance))[0] for owner, own in sets)
    closeness = np.exp(-torch.cat(list(parts)).cpu().numpy() / np.repeat(farthest, sizes))
    closeness /= np.repeat(np.add.reduceat(closeness, members.indptr[:-1]), sizes)
    return sparse.csr_array((closeness, members.indices, members.indptr), shape=members.shape)
