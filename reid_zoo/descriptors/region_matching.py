"""SDALF's distance between two people's sets of stable colour regions."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import torch

PLACE_SHARE = 0.4  # the rest is colour
OUTLIER_DEVIATIONS = 3.5
FIELDS = 6  # 1 for a region and 0 for padding, x, y, and three of colour


def region_distances(queries: torch.Tensor, gallery: torch.Tensor) -> torch.Tensor:
    """(Q, G) between sets (Q, R, FIELDS) and (G, R, FIELDS), from 0 to 1, relative to each query's farthest."""
    (first, counts), (second, gallery_counts) = (
        (np.ascontiguousarray(sets.cpu()[..., 1:].mT), sets[..., 0].sum(dim=1).long().cpu().numpy())
        for sets in (queries, gallery)
    )
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        rows = list(pool.map(lambda query, count: _gaps(query, count, second, gallery_counts), first, counts))
    gaps = torch.from_numpy(np.stack(rows))
    relative = gaps / gaps.nan_to_num().amax(dim=1, keepdim=True).clamp(min=1e-9)
    return (relative.nan_to_num(1) @ torch.tensor([PLACE_SHARE, 1 - PLACE_SHARE])).to(queries.device)


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz", "afn"}, error_model="numpy")
def _gaps(query: np.ndarray, count: int, gallery: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Mean gaps (G, 2) in place and colour, as each region of the smaller set takes its nearest partner."""
    gaps, slots = np.full((len(gallery), 2), np.nan, np.float32), query.shape[1]
    place, colour = np.empty((slots, slots), np.float32), np.empty((slots, slots), np.float32)
    partners, costs = np.empty(slots, np.int64), np.empty(slots, np.float32)
    for item in range(len(gallery)):
        few, many = (query, gallery[item]) if count <= counts[item] else (gallery[item], query)
        rows, columns = min(count, counts[item]), max(count, counts[item])
        if rows == 0:
            continue
        widest_place = widest_colour = np.float32(1e-9)
        for i in range(rows):
            x, y, a, b, c = few[0, i], few[1, i], few[2, i], few[3, i], few[4, i]
            for j in range(columns):
                place[i, j] = np.sqrt((x - many[0, j]) ** 2 + (y - many[1, j]) ** 2)
                colour[i, j] = np.sqrt((a - many[2, j]) ** 2 + (b - many[3, j]) ** 2 + (c - many[4, j]) ** 2)
            for j in range(columns):
                widest_place, widest_colour = max(widest_place, place[i, j]), max(widest_colour, colour[i, j])
        per_place, per_colour = PLACE_SHARE / widest_place, (1 - PLACE_SHARE) / widest_colour
        for i in range(rows):
            partner, least = 0, np.inf
            for j in range(columns):
                cost = per_place * place[i, j] + per_colour * colour[i, j]
                if cost < least:
                    partner, least = j, cost
            partners[i], costs[i] = partner, least
        limit, kept = costs[:rows].mean() + OUTLIER_DEVIATIONS * costs[:rows].std() + 1e-6, 0
        place_sum = colour_sum = 0.0
        for i in range(rows):
            if costs[i] <= limit:
                place_sum += place[i, partners[i]]
                colour_sum += colour[i, partners[i]]
                kept += 1
        gaps[item, 0], gaps[item, 1] = place_sum / kept, colour_sum / kept
    return gaps
