"""`reid-zoo search` in a site or a video."""

import io
import json
import sys
from pathlib import Path

from PIL import Image

from reid_zoo.cli.tables import print_table
from reid_zoo.reports.page import Row, Tile, write_page
from reid_zoo.reports.people import when
from reid_zoo.reports.results import SHOWN_QUERIES, query_tile
from reid_zoo.site.searching import Hit
from reid_zoo.site.site import Site

SHOWN_VISITS = 3
SUMMARY = "The nearest people come first. A green frame marks one who is near enough to count as the same person."


def search_site(
    site: Site,
    source: Path,
    query: str | list[str],
    top: int,
    camera: str | None,
    false_accepts: float,
    output: str,
    overwrite: bool,
    as_json: bool,
) -> None:
    """`query` is a person's number, or pictures. A video is tracked first, into the empty `site`."""
    sought = [] if isinstance(query, str) else site.people_in(query)
    if source.is_file():
        site.add(source, progress=True)
    if isinstance(query, str):
        results, about = site.search(k=top, person=int(query), false_accepts=false_accepts), [{"query": query}]
        with site.database.transaction() as store:
            tiles = [
                Tile(_image(jpeg), f"person {query}") for _, jpeg in store.portraits(store.resolved(int(query)), 1)
            ]
    else:
        results = site.search(sought, top, camera=camera, false_accepts=false_accepts)
        about, tiles = (
            [one.about() for one in sought],
            [query_tile(one.image, one.picture) for one in sought[:SHOWN_QUERIES]],
        )
    rows = [Row(tile, list(map(_tile, hits))) for tile, hits in zip(tiles, results, strict=False)]
    write_page(output, "search.html", overwrite=overwrite, title=f"Search in {source.name}", summary=SUMMARY, rows=rows)
    if as_json:
        found = [one | {"matches": list(map(_as_json, hits))} for one, hits in zip(about, results, strict=True)]
        print(json.dumps({"queries": found}, indent=2, default=lambda time: time.isoformat()))
    else:
        lines = [
            (
                " ".join(map(str, one.values())),
                rank,
                hit.person,
                hit.name or "",
                f"{hit.distance:.4f}",
                f"{hit.cutoff:.4f}",
                "yes" * hit.accepted,
                "; ".join(_visits(hit)),
            )
            for one, hits in zip(about, results, strict=True)
            for rank, hit in enumerate(hits, 1)
        ]
        print_table(("Query", "Rank", "Person", "Name", "Distance", "Cut-off", "Accepted", "Seen"), lines)
    print(f"The people's pictures are in {output}", file=sys.stderr)


def _as_json(hit: Hit) -> dict[str, object]:
    fields = {name: value for name, value in hit._asdict().items() if name != "pictures"}
    return fields | {"visits": [visit._asdict() for visit in hit.visits]}


def _visits(hit: Hit) -> list[str]:
    more = len(hit.visits) - SHOWN_VISITS
    return [*map(when, hit.visits[:SHOWN_VISITS]), *[f"and {more} more"] * (more > 0)]


def _tile(hit: Hit) -> Tile:
    note = "\n".join([f"{hit.distance:.2f}{' ✓' * hit.accepted}", f"cut-off {hit.cutoff:.2f}", *_visits(hit)])
    return Tile(_image(hit.pictures[0]), f"{hit.person} {hit.name or ''}".strip(), note, "accepted" * hit.accepted)


def _image(jpeg: bytes) -> Image.Image:
    return Image.open(io.BytesIO(jpeg))
