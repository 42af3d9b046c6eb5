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
    costs, places, colours = np.empty(slots, np.float32), np.empty(slots, np.float32), np.empty(slots, np.float32)
    # The inner loops keep a value for each region instead of one in all, which lets them be vectorised.
    for item in range(len(gallery)):
        few, many = (query, gallery[item]) if count <= counts[item] else (gallery[item], query)
        takers, partners = min(count, counts[item]), max(count, counts[item])
        if takers == 0:
            continue
        places[:], colours[:], costs[:] = 1e-9, 1e-9, np.inf
        for j in range(partners):
            x, y, a, b, c = many[0, j], many[1, j], many[2, j], many[3, j], many[4, j]
            for i in range(takers):
                place[j, i] = np.sqrt((x - few[0, i]) ** 2 + (y - few[1, i]) ** 2)
            for i in range(takers):
                colour[j, i] = np.sqrt((a - few[2, i]) ** 2 + (b - few[3, i]) ** 2 + (c - few[4, i]) ** 2)
            for i in range(takers):
                places[i], colours[i] = max(places[i], place[j, i]), max(colours[i], colour[j, i])
        per_place, per_colour = np.float32(PLACE_SHARE / places.max()), np.float32((1 - PLACE_SHARE) / colours.max())
        for j in range(partners):
            for i in range(takers):
                cost = per_place * place[j, i] + per_colour * colour[j, i]
                if cost < costs[i]:
                    costs[i], places[i], colours[i] = cost, place[j, i], colour[j, i]
        kept = costs[:takers] <= costs[:takers].mean() + OUTLIER_DEVIATIONS * costs[:takers].std() + 1e-6
        gaps[item, 0], gaps[item, 1] = places[:takers][kept].mean(), colours[:takers][kept].mean()
    return gaps
