"""A fixed number of seeded views of each training crop, so that what is computed from a view can be kept."""

from collections.abc import Sequence
from itertools import accumulate

import torch

from reid_zoo.data.draws import hashed

MOST_VIEWS = 256


class Views:
    """Numbers the views of several sets' crops, whose rows run one set after another.

    Args:
        sizes: The crops in each set.
        counts: The views of each crop of each set.
    """

    def __init__(self, sizes: Sequence[int], counts: Sequence[int], device: torch.device) -> None:
        self.sizes, self.counts = sizes, counts
        *self.first_rows, _ = accumulate(sizes, initial=0)
        *first_views, _ = accumulate((size * count for size, count in zip(sizes, counts, strict=True)), initial=0)
        by_set = torch.tensor([self.first_rows, first_views, sizes, counts])
        self.by_row = by_set.repeat_interleave(torch.tensor(sizes), dim=1).to(device)

    def pick(self, rows: torch.Tensor, draws: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """For each row, the view that any integer draws: its number among all, its seed, and the row of its donor.

        The last two depend only on the crop's place in its own set, not on the sets beside it.
        """
        first_row, first_view, size, count = self.by_row[:, rows]
        crop, view = rows - first_row, draws % count
        seeds = crop * MOST_VIEWS + view
        return first_view + crop * count + view, seeds, first_row + hashed(~seeds) % size


def view_counts(sizes: Sequence[int], shares: Sequence[float], mean: int) -> list[int]:
    """`mean` views a crop in all. A set whose crops come up more often gets more, so that all views repeat alike."""
    for_each_share = mean * sum(sizes) / sum(shares)
    wanted = (round(for_each_share * share / size) for size, share in zip(sizes, shares, strict=True))
    return [min(MOST_VIEWS, max(1, count)) for count in wanted]
