"""`reid-zoo search`."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from reid_zoo.cli.arguments import crops_and_cameras, image_paths, model_and_gallery, require_free, site_at
from reid_zoo.cli.tables import print_table
from reid_zoo.data.cameras import cameras_below, seem_cameras
from reid_zoo.io.images import EXTENSIONS
from reid_zoo.io.videos import is_video
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.progress import progress_bar
from reid_zoo.reports.page import Tile
from reid_zoo.reports.results import query_tile, text_tile, write_results
from reid_zoo.search.gallery import UNKNOWN, Gallery, Match
from reid_zoo.storage import site_file
from reid_zoo.tracking.photos import QueryCrop, people_in_pictures


def search(
    query: str,
    where: str | None,
    text: list[str] | None,
    top: int,
    track: bool,
    heat_maps: bool,
    false_accepts: float,
    output: str,
    save_gallery: str | None,
    overwrite: bool,
    as_json: bool,
    camera: str | None,
    model: str | None,
    device: str | None,
    precision: str,
    skip_unreadable: bool,
) -> None:
    if (text is None) == (where is None):
        raise ValueError('Expected QUERY WHERE, or --text "a description" WHERE.')
    if text and (track or heat_maps or camera):
        raise ValueError("--track, --heat-maps and --camera are for pictures, not for --text.")
    require_free(output, ".html", overwrite)
    if save_gallery:
        require_free(save_gallery, "", overwrite)
        if save_gallery.lower().endswith(EXTENSIONS) or os.path.abspath(save_gallery) == os.path.abspath(output):
            raise ValueError(f"--save-gallery needs a name of its own, such as people.gallery; got {save_gallery}.")
    if top < 1:
        raise ValueError(f"--top must be at least 1, not {top}.")
    source = Path(query if where is None else where).expanduser()
    if site_file.is_site(source) or is_video(source):
        if track or heat_maps or save_gallery:
            raise ValueError(
                "--track, --heat-maps and --save-gallery are for crops and galleries, not sites and videos."
            )
        from reid_zoo.cli.site_search import by_number, by_pictures, by_text, report

        site = site_at(source if source.is_dir() else None, model, device, precision)
        if text:
            answers = by_text(site, source, text, top)
        elif query.isdecimal() and not os.path.exists(query):
            answers = by_number(site, source, int(query), top, false_accepts)
        else:
            answers = by_pictures(site, source, image_paths([query], skip_unreadable), top, camera, false_accepts)
        return report(answers, source, output, overwrite, as_json)
    if (source / "visits.csv").is_file():
        raise ValueError(
            f"{source} is a result of an earlier version, with no store to search. Track its videos again."
        )
    saved = source.is_file() and source.suffix.lower() not in EXTENSIONS
    network, known = model_and_gallery(model, source if saved else None, device, precision)
    if text:
        network.embed_text(text)  # a model that cannot fails before a folder is embedded
    paths, cameras = crops_and_cameras([query], camera, network, skip_unreadable) if not text else ([], [])
    known = _gallery(source, network, skip_unreadable) if known is None else known
    if save_gallery:
        known.save(save_gallery, overwrite=overwrite)
    if text:
        about = [{"query": one} for one in text]
        tiles = list(map(text_tile, text))
        results = known.search_text(text, top)
    else:
        about, tiles, results = _by_pictures(known, dict(zip(paths, cameras, strict=True)), top, track, false_accepts)
    write_results(output, known, tiles, results, heat_maps=heat_maps, overwrite=overwrite)
    if as_json:
        found = [one | {"matches": [m._asdict() for m in ms]} for one, ms in zip(about, results, strict=True)]
        print(json.dumps({"queries": found}, indent=2))
    else:
        rows = [
            (path, rank, m.name, m.camera or "", f"{m.distance:.4f}", _cutoff(m), "yes" * m.accepted, m.source or "")
            for path, matches in zip((one["query"] for one in about), results, strict=True)
            for rank, m in enumerate(matches, 1)
        ]
        print_table(("Query", "Rank", "Name", "Camera", "Distance", "Cut-off", "Accepted", "File"), rows)
    print(f"The ranked crops are in {output}", file=sys.stderr)


def _by_pictures(
    gallery: Gallery, cameras: dict[str, str | None], top: int, track: bool, false_accepts: float
) -> tuple[list[dict[str, Any]], list[Tile], list[list[Match]]]:
    """`cameras` are those of the query's files."""
    paths, device = list(cameras), gallery.model.pixel_mean.device
    sought = [QueryCrop(path, path) for path in paths] if track else people_in_pictures(paths, device)
    images, seen_by = [one.image for one in sought], [cameras[str(one.picture)] for one in sought]
    results = gallery.search(images, top, camera=seen_by, track=track, false_accepts=false_accepts, progress=True)
    shown = [sought[len(sought) // 2]] if track else sought
    tiles = [query_tile(one.image, one.picture, cameras[str(one.picture)]) for one in shown]
    return [one.about() for one in shown], tiles, results


def _gallery(source: Path, model: ReIDModel, skip_unreadable: bool) -> Gallery:
    """From <person>/.../<crop> or loose crops; or from <camera>/<crop> and <camera>/<track>/<frame>."""
    gallery, paths = Gallery(model), image_paths([str(source)], skip_unreadable)
    levels = [Path(path).relative_to(source).parts[:-1] for path in paths]
    tops = {names[0] for names in levels if names}
    numbers = {names[1] for names in levels if len(names) > 1 and names[1].isdecimal()}  # as trackers name their tracks
    cameras = cameras_below(source, paths, {*model.cameras, *(tops if seem_cameras(tops, numbers) else ())})
    entries: dict[tuple[str, str | None, bool], list[str]] = {}
    for path, names, camera in zip(paths, levels, cameras, strict=True):
        # Each camera's tracker numbers its tracks on its own.
        name = "/".join((*names, Path(path).stem)[: 1 if camera is None else 2])
        is_track = camera is not None and len(names) > 1
        entries.setdefault((f"{name}/" if name == UNKNOWN else name, camera, is_track), []).append(path)
    crops = [(name, camera, path) for (name, camera, is_track), own in entries.items() if not is_track for path in own]
    if crops:
        names, seen_by, files = zip(*crops, strict=True)
        gallery.add(names, files, camera=seen_by, progress=True)
    tracks = [(name, camera, frames) for (name, camera, is_track), frames in entries.items() if is_track]
    for name, camera, frames in progress_bar(tracks, len(tracks), "Reading tracks"):
        gallery.add(name, frames, camera=camera, track=True)
    layout = "<camera>/[<track>/]<crop>" if any(cameras) else "[<person>/]<crop>"
    print(f"Read {source} as {layout}: {len(gallery.names)} names in {len(paths)} crops.", file=sys.stderr)
    return gallery


def _cutoff(match: Match) -> str:
    return "" if match.cutoff is None else f"{match.cutoff:.4f}"
