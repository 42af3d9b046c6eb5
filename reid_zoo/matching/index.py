"""Exact nearest neighbours among rows that come and go."""

from bisect import bisect
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import torch

BLOCK_ROWS = 2**16
OPEN_ROWS = 2**10  # a smaller last block takes new rows, at the price of a copy
QUERIES_AT_ONCE = 512


class Block(NamedTuple):
    rows: torch.Tensor
    lengths: torch.Tensor  # squared


class Index:
    """Rows in blocks, so that neither adding nor removing ever copies them all. They are float32 or float16."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []

    def add(self, rows: torch.Tensor) -> None:
        for block in rows.split(BLOCK_ROWS) if len(rows) else ():
            if self.blocks and max(len(self.blocks[-1].rows), len(block)) < OPEN_ROWS:
                self.blocks[-1] = _block(torch.cat([self.blocks[-1].rows, block]))
            else:
                self.blocks.append(_block(block.clone(memory_format=torch.contiguous_format)))

    def put(self, number: int, row: torch.Tensor) -> None:
        for block in self.blocks:
            if number < len(block.rows):
                block.rows[number], block.lengths[number] = row, row.square().sum()
                return
            number -= len(block.rows)

    def keep(self, kept: torch.Tensor) -> None:
        for number, part in enumerate(kept.split([len(block.rows) for block in self.blocks])):
            if not part.all():
                self.blocks[number] = _block(self.blocks[number].rows[part])
        self.blocks = [block for block in self.blocks if len(block.rows)]

    def rows(self, numbers: Sequence[int]) -> torch.Tensor:
        starts = list(accumulate((len(block.rows) for block in self.blocks), initial=0))
        places = ((bisect(starts, number) - 1, number) for number in numbers)
        return torch.stack([self.blocks[block].rows[number - starts[block]] for block, number in places])

    def nearest(self, queries: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Euclidean distances and row numbers (Q, k), nearest first."""
        distances, rows = zip(*(self._nearest(part, k) for part in queries.split(QUERIES_AT_ONCE)), strict=True)
        return torch.cat(distances), torch.cat(rows)

    def _nearest(self, queries: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
        distances, rows, start = queries.new_empty(len(queries), 0), torch.empty(len(queries), 0).long(), 0
        for block, products in zip(self.blocks, self._products(queries), strict=True):
            best = products.mul_(-2).add_(block.lengths).topk(min(k, len(block.rows)), largest=False).indices
            # The products rank well, but lose small distances to rounding.
            exact = torch.stack(
                [(block.rows[found].float() - query).norm(dim=1) for query, found in zip(queries, best, strict=True)]
            )
            distances, order = torch.cat([distances, exact], dim=1).sort(dim=1, stable=True)
            distances, rows = distances[:, :k], torch.cat([rows, start + best], dim=1).gather(1, order[:, :k])
            start += len(block.rows)
        return distances, rows

    def _products(self, queries: torch.Tensor) -> Iterable[torch.Tensor]:
        if len(queries) > 1:
            return (queries @ block.rows.float().T for block in self.blocks)
        if self.blocks[0].rows.dtype == torch.float16:
            return ((block.rows @ queries[0].half()).float()[None] for block in self.blocks)
        # NumPy does this twice as fast on AMD. All at once, or its threads and torch's would wait on each other.
        return [torch.from_numpy(block.rows.numpy() @ queries[0].numpy())[None] for block in self.blocks]


def _block(rows: torch.Tensor) -> Block:
    return Block(rows, torch.linalg.vector_norm(rows, dim=1, dtype=torch.float32).square())
