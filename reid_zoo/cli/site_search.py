"""`reid-zoo search` in a site or a video."""

import io
import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from reid_zoo.cli.tables import print_table
from reid_zoo.reports.page import Row, Tile, write_page
from reid_zoo.reports.people import when
from reid_zoo.reports.results import SHOWN_QUERIES, query_tile, text_tile
from reid_zoo.site.searching import Hit
from reid_zoo.site.site import Site
from reid_zoo.tracking.photos import people_in_pictures

SHOWN_VISITS = 3
SUMMARY = "The nearest people come first. A green frame marks one who is near enough to count as the same person."


class Answers(NamedTuple):
    queries: list[dict[str, Any]]  # as the JSON describes them
    tiles: list[Tile]  # of the first ones
    hits: list[list[Hit]]


def by_pictures(
    site: Site, source: Path, paths: list[str], top: int, camera: str | None, false_accepts: float
) -> Answers:
    sought = people_in_pictures(paths, site.model.pixel_mean.device)
    hits = _filled(site, source).search_crops([one.image for one in sought], top, camera, false_accepts)
    tiles = [query_tile(one.image, one.picture) for one in sought[:SHOWN_QUERIES]]
    return Answers([one.about() for one in sought], tiles, hits)


def by_number(site: Site, source: Path, person: int, top: int, false_accepts: float) -> Answers:
    hits = _filled(site, source).search(k=top, person=person, false_accepts=false_accepts)
    with site.database.transaction() as store:
        tiles = [Tile(_image(jpeg), f"person {person}") for _, jpeg in store.portraits(store.resolved(person), 1)]
    return Answers([{"query": str(person)}], tiles, hits)


def by_text(site: Site, source: Path, texts: list[str], top: int) -> Answers:
    site.model.embed_text(texts)  # a model that cannot fails before a video is tracked
    hits = _filled(site, source).search(k=top, text=texts)
    return Answers([{"query": text} for text in texts], list(map(text_tile, texts)), hits)


def report(answers: Answers, source: Path, output: str, overwrite: bool, as_json: bool) -> None:
    about, tiles, results = answers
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


def _filled(site: Site, source: Path) -> Site:
    """A video is tracked first, into the empty site."""
    return site.add(source, progress=True) if source.is_file() else site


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
