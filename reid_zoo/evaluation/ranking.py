"""CMC, mAP and mINP. Only what precedes a query's last match is ever sorted."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, get_args

import numpy as np
import torch

from reid_zoo.data.samples import JUNK, Setting, numbered
from reid_zoo.evaluation.distances import Distance, spans, squared_blocks

AveragePrecision = Literal["step", "trapezoid"]
Embeddings = torch.Tensor | np.ndarray
Labels = torch.Tensor | np.ndarray | Sequence[Hashable]
Sides = tuple[Any, Any]

OUTFIT_RULES = {"clothes-changing": "wear the query's outfit", "same-clothes": "wear another outfit than the query"}


@dataclass(frozen=True, eq=False)
class Scores:
    """Fractions in [0, 1], averaged over the valid queries: those with a match left in the gallery."""

    mAP: float
    mINP: float
    first_matches: np.ndarray  # the rank, from 1, of each valid query's nearest match
    queries: int
    setting: Setting
    ap: AveragePrecision
    valid: np.ndarray  # the rows of the valid queries

    @property
    def valid_queries(self) -> int:
        return len(self.first_matches)

    def rank(self, k: int) -> float:
        """The share of valid queries with a match among their first `k` results."""
        if k < 1:
            raise ValueError(f"Ranks count from 1, not {k}.")
        return float(np.mean(self.first_matches <= k))

    def __repr__(self) -> str:
        return (
            f"Scores(mAP={self.mAP:.4f}, rank1={self.rank(1):.4f}, mINP={self.mINP:.4f}, setting={self.setting!r}, "
            f"ap={self.ap!r}, valid_queries={self.valid_queries}, queries={self.queries})"
        )


@torch.no_grad()
def score(
    queries: Embeddings,
    gallery: Embeddings,
    *,
    query_ids: Labels,
    gallery_ids: Labels,
    query_cameras: Labels | None = None,
    gallery_cameras: Labels | None = None,
    query_outfits: Labels | None = None,
    gallery_outfits: Labels | None = None,
    setting: Setting = "general",
    ap: AveragePrecision = "step",
    rerank: bool = False,
    distance: Distance | None = None,
) -> Scores:
    """Rank `gallery` (G, D) for each of `queries` (Q, D), without ever holding all Q x G distances.

    Labels are numbers or strings. Gallery items with id -1 are junk and are ignored. Of the query's own person,
    items from the query's camera are ignored too, and so are those whose outfit the `setting` rules out. Other
    people always count. In a tie, the wrong person comes first, so that no order of the gallery can lift a score.

    Args:
        ap: "step" averages the precision at each match; "trapezoid" is the rule of Market-1501's MATLAB code.
        rerank: Apply k-reciprocal re-ranking, which lets queries see one another.
        distance: Maps (q, D) and (G, D) to (q, G), smaller being closer. By default, Euclidean.
    """
    for name, value, choices in (("setting", setting, get_args(Setting)), ("ap", ap, get_args(AveragePrecision))):
        if value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")
    queries, gallery = _as_matrices(queries, gallery)
    counts = len(queries), len(gallery)
    rules = MatchRules(
        setting, counts, (query_ids, gallery_ids), (query_cameras, gallery_cameras), (query_outfits, gallery_outfits)
    )
    people, kept = rules.people, np.flatnonzero(~rules.junk)
    if not np.isin(people.query, people.gallery[kept]).any():
        raise ValueError("No query has a match: none of the queries' ids is in the gallery.")
    if len(kept) < len(gallery):
        gallery = gallery[kept]

    order = np.argsort(people.gallery[kept])
    starts, stops = np.searchsorted(people.gallery[kept[order]], [people.query, people.query + 1])
    measured, done, other_camera = [], 0, False
    for block in _distance_blocks(queries, gallery, distance, rerank):
        # Every pair of a query and a gallery item of its person.
        rows, places = spans(starts[done : done + len(block)], stops[done : done + len(block)])
        own = order[places]
        match = rules.allows(done + rows, kept[own])
        other_camera |= bool(rules.across_cameras(done + rows, kept[own]).any())
        if match.any():
            measured.append(_measures(done + rows[match], _strangers_ahead(block, rows, own, match), ap))
        done += len(block)
    if not measured:
        rule = f"{setting} rule removed those that {OUTFIT_RULES[setting]}" if other_camera else None
        raise ValueError(
            "No query has a match. Of the gallery items that show a query's person, the "
            f"{rule or 'same-camera rule removed those from the camera of the query'}, and none were left."
        )
    valid, precisions, penalties, first_matches = map(np.concatenate, zip(*measured, strict=True))
    return Scores(float(precisions.mean()), float(penalties.mean()), first_matches, counts[0], setting, ap, valid)


class MatchRules:
    """Which gallery items count for a query. Labels come as pairs: those of the queries, and those of the gallery."""

    def __init__(self, setting: Setting, counts: tuple[int, int], ids: Sides, cameras: Sides, outfits: Sides) -> None:
        self.setting, self.people = setting, _Codes("ids", *ids, counts)
        self.cameras = _Codes.if_given("cameras", *cameras, counts)
        self.outfits = _Codes.if_given("outfits", *outfits, counts)
        if setting != "general" and self.outfits is None:
            raise ValueError(f"The {setting} setting needs query_outfits and gallery_outfits.")
        self.junk = np.isin(self.people.gallery, [self.people.numbers.get(junk, -1) for junk in (JUNK, int(JUNK))])

    def across_cameras(self, queries: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.ones(len(items), bool) if self.cameras is None else ~self.cameras.equal(queries, items)

    def allows(self, queries: np.ndarray, items: np.ndarray) -> np.ndarray:
        """For pairs of rows that show one person, whether they are a match. If not, the item is ignored."""
        allowed = self.across_cameras(queries, items)
        if self.outfits is not None and self.setting != "general":
            allowed &= self.outfits.equal(queries, items) == (self.setting == "same-clothes")
        return allowed

    def kinds(self, query: int) -> tuple[np.ndarray, np.ndarray]:
        """Which items are the query's matches, and which strangers."""
        pairs = np.full(len(self.junk), query), np.arange(len(self.junk))
        own = self.people.equal(*pairs)
        return own & self.allows(*pairs) & ~self.junk, ~own & ~self.junk


class _Codes:
    """One kind of label, as numbers that mean the same for queries and gallery."""

    def __init__(self, kind: str, query: Labels, gallery: Labels, counts: tuple[int, int]) -> None:
        self.numbers: dict[Hashable, int] = {}
        self.query = self._encode(f"query_{kind}", query, counts[0])
        self.gallery = self._encode(f"gallery_{kind}", gallery, counts[1])
        if len({isinstance(label, str) for label in self.numbers}) > 1:
            raise ValueError(f"query_{kind} and gallery_{kind} mix strings and numbers, which never compare equal.")

    @classmethod
    def if_given(
        cls, kind: str, query: Labels | None, gallery: Labels | None, counts: tuple[int, int]
    ) -> _Codes | None:
        if query is None and gallery is None:
            return None
        if query is None or gallery is None:
            raise ValueError(f"Give both query_{kind} and gallery_{kind}, or neither.")
        return cls(kind, query, gallery, counts)

    def equal(self, queries: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.asarray(self.gallery[items] == self.query[queries])

    def _encode(self, name: str, labels: Any, count: int) -> np.ndarray:
        if getattr(labels, "ndim", 1) != 1 or len(labels) != count:
            raise ValueError(f"{name} must hold one label for each of {count} embeddings, in one dimension.")
        values = labels.tolist() if hasattr(labels, "tolist") else list(labels)
        for value in dict.fromkeys(values):
            if isinstance(value, torch.Tensor):
                return self._encode(name, [v.item() if isinstance(v, torch.Tensor) else v for v in values], count)
            if value is None or value != value:
                raise ValueError(f"{name} has missing labels (None or NaN).")
        return np.array(numbered(values, self.numbers), np.int64)


def _as_matrices(queries: Embeddings, gallery: Embeddings) -> tuple[torch.Tensor, torch.Tensor]:
    query, items = (x if isinstance(x, torch.Tensor) else torch.from_numpy(np.array(x)) for x in (queries, gallery))
    if query.ndim != 2 or items.ndim != 2 or query.shape[1] != items.shape[1] or not query.numel() * items.numel():
        raise ValueError(f"Expected embeddings (Q, D) and (G, D); got {tuple(query.shape)} and {tuple(items.shape)}.")
    dtype = torch.float64 if torch.float64 in (query.dtype, items.dtype) else torch.float32
    query, items = query.to(items.device, dtype), items.to(dtype)
    if not all(extreme.isfinite() for matrix in (query, items) for extreme in matrix.aminmax()):
        raise ValueError("The embeddings hold NaN or infinite values.")
    return query, items


def _distance_blocks(
    queries: torch.Tensor, gallery: torch.Tensor, distance: Distance | None, rerank: bool
) -> Iterator[torch.Tensor]:
    with torch.autocast(gallery.device.type, enabled=False):
        if rerank:
            from reid_zoo.evaluation.rerank import reranked_blocks  # SciPy is slow to import

            if gallery.is_mps:  # which has no float64
                queries, gallery = queries.cpu(), gallery.cpu()
            yield from reranked_blocks(queries, gallery, distance)
        else:
            yield from squared_blocks(queries, gallery, distance)


def _strangers_ahead(block: torch.Tensor, rows: np.ndarray, own: np.ndarray, match: np.ndarray) -> np.ndarray:
    """How many other people precede each match, by row and nearest match first. Only those leave `block`'s device."""
    cells, flat = torch.as_tensor(rows * block.shape[1] + own, device=block.device), block.reshape(-1)
    distances = flat[cells].cpu().numpy()[match]
    flat[cells] = torch.nan  # which precedes nothing
    farthest = np.full(len(block), np.nan, distances.dtype)
    np.fmax.at(farthest, rows[match], distances)
    in_the_way = _places(flat.view(block.shape), farthest)
    strangers, edges = flat[in_the_way].cpu().numpy(), np.arange(len(block) + 1)
    stranger_bounds = np.searchsorted(in_the_way.cpu().numpy(), edges * block.shape[1]).tolist()
    match_bounds = np.searchsorted(rows[match], edges).tolist()
    ahead = []
    for of_strangers, of_matches in zip(pairwise(stranger_bounds), pairwise(match_bounds), strict=True):
        others, matches = strangers[slice(*of_strangers)], distances[slice(*of_matches)]
        others.sort()
        matches.sort()
        ahead.append(others.searchsorted(matches, side="right"))
    return np.concatenate(ahead)


def _places(block: torch.Tensor, limits: np.ndarray) -> torch.Tensor:
    """Where in the flattened block a row is within its limit."""
    if block.is_cpu:  # several times as fast as PyTorch
        return torch.from_numpy(np.flatnonzero(block.numpy() <= limits[:, None]))
    return (block <= block.new_tensor(limits)[:, None]).flatten().nonzero()[:, 0]


def _measures(queries: np.ndarray, ahead: np.ndarray, ap: AveragePrecision) -> tuple[np.ndarray, ...]:
    """From each match's query and the strangers ahead of it: the queries, their AP, their INP and their first rank."""
    valid, firsts, counts = np.unique(queries, return_index=True, return_counts=True)
    found = np.arange(1, len(ahead) + 1) - np.repeat(firsts, counts)
    ranks = found + ahead
    precision = found / ranks
    if ap == "trapezoid":
        precision = (precision + np.where(ranks == 1, 1, (found - 1) / np.maximum(ranks - 1, 1))) / 2
    return valid, np.add.reduceat(precision, firsts) / counts, counts / ranks[firsts + counts - 1], ranks[firsts]
