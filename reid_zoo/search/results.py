"""What a search of files found, as a page."""

import os
from collections.abc import Sequence

from reid_zoo.files import StrPath
from reid_zoo.search.gallery import Gallery, Match
from reid_zoo.search.page import Row, Tile, write_page

SHOWN_QUERIES = 200


def write_results(
    file: StrPath,
    gallery: Gallery,
    queries: Sequence[str],
    results: Sequence[Sequence[Match]],
    *,
    overwrite: bool = False,
) -> None:
    threshold = None if gallery.model.threshold is None else gallery.threshold
    rows = [
        Row(Tile(query, "query", os.path.basename(query)), [_tile(match, threshold) for match in matches])
        for query, matches in zip(queries[:SHOWN_QUERIES], results, strict=False)
    ]
    summary = f"Showing {len(rows)} of {len(queries)} queries against {len(gallery)} entries, nearest first. "
    if threshold is not None:
        summary += f"A green frame marks a distance under {threshold:.2f}, the threshold for a gallery of this size."
    title = f"Search with {gallery.model.record.name or gallery.model.architecture}"
    write_page(file, "search.html", overwrite=overwrite, title=title, summary=summary, rows=rows)


def _tile(match: Match, threshold: float | None) -> Tile:
    accepted = threshold is not None and match.distance < threshold
    note = f"{match.distance:.2f}{' ✓' * accepted}\n{os.path.basename(match.source or '')}"
    return Tile(match.source, match.name, note, "accepted" * accepted)
