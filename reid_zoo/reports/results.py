"""What a search of files found, as a page."""

import os
from collections.abc import Sequence

from reid_zoo.files import StrPath
from reid_zoo.io.images import OneImage, read_image
from reid_zoo.reports.heat import CAPTION, with_heat
from reid_zoo.reports.page import Row, Tile, write_page
from reid_zoo.search.gallery import Gallery, Match

SHOWN_QUERIES = 200


def query_tile(image: OneImage, picture: OneImage | None = None, camera: str | None = None) -> Tile:
    """The tile of a file, or of a crop from the file `picture`."""
    shown = image if isinstance(image, str) else read_image(image)
    return Tile(shown, "query", os.path.basename(str(image if picture is None else picture)), camera=camera)


def text_tile(description: str) -> Tile:
    return Tile(None, "text", description)


def write_results(
    file: StrPath,
    gallery: Gallery,
    queries: Sequence[Tile],
    results: Sequence[Sequence[Match]],
    *,
    heat_maps: bool = False,
    overwrite: bool = False,
) -> None:
    pairs = zip(queries[:SHOWN_QUERIES], results, strict=False)
    rows = [Row(query, list(map(_tile, matches))) for query, matches in pairs]
    summary = f"Showing {len(rows)} of {len(queries)} queries against {len(gallery)} entries, nearest first. "
    if any(match.cutoff is not None for matches in results for match in matches):
        summary += "A green frame marks a crop under its cut-off, which is near enough to count as the same person."
    if heat_maps:
        rows, summary = with_heat(gallery.model, rows), f"{summary} {CAPTION}"
    title = f"Search with {gallery.model.title}"
    write_page(file, "search.html", overwrite=overwrite, title=title, summary=summary, rows=rows)


def _tile(match: Match) -> Tile:
    cutoff = "" if match.cutoff is None else f"cut-off {match.cutoff:.2f}"
    lines = f"{match.distance:.2f}{' ✓' * match.accepted}", cutoff, match.camera, os.path.basename(match.source or "")
    note = "\n".join(filter(None, lines))
    return Tile(match.source, match.name, note, "accepted" * match.accepted, match.camera)
