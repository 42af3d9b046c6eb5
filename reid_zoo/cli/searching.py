"""`reid-zoo search`."""

import json
import os
import sys
from pathlib import Path

from reid_zoo.cli.arguments import crops_and_cameras, image_paths, model_and_gallery, require_free, site_at
from reid_zoo.cli.tables import print_table
from reid_zoo.data.cameras import cameras_below, seem_cameras
from reid_zoo.io.images import EXTENSIONS
from reid_zoo.io.videos import is_video
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.progress import progress_bar
from reid_zoo.reports.results import query_tile, write_results
from reid_zoo.search.gallery import UNKNOWN, Gallery, Match
from reid_zoo.storage import site_file
from reid_zoo.tracking.photos import Sought, people_in_pictures


def search(
    query: str,
    gallery: str,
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
    require_free(output, ".html", overwrite)
    if save_gallery:
        require_free(save_gallery, "", overwrite)
        if save_gallery.lower().endswith(EXTENSIONS) or os.path.abspath(save_gallery) == os.path.abspath(output):
            raise ValueError(f"--save-gallery needs a name of its own, such as people.gallery; got {save_gallery}.")
    if top < 1:
        raise ValueError(f"--top must be at least 1, not {top}.")
    source = Path(gallery).expanduser()
    if site_file.is_site(source) or is_video(source):
        if track or heat_maps or save_gallery:
            raise ValueError(
                "--track, --heat-maps and --save-gallery are for crops and galleries, not sites and videos."
            )
        from reid_zoo.cli.site_search import search_site

        site = site_at(source if source.is_dir() else None, model, device, precision)
        queries = query if query.isdecimal() and not os.path.exists(query) else image_paths([query], skip_unreadable)
        return search_site(site, source, queries, top, camera, false_accepts, output, overwrite, as_json)
    if (source / "visits.csv").is_file():
        raise ValueError(
            f"{source} is a result of an earlier version, with no store to search. Track its videos again."
        )
    saved = source.is_file() and source.suffix.lower() not in EXTENSIONS
    network, known = model_and_gallery(model, source if saved else None, device, precision)
    paths, cameras = crops_and_cameras([query], camera, network, skip_unreadable)
    known = _gallery(source, network, skip_unreadable) if known is None else known
    if save_gallery:
        known.save(save_gallery, overwrite=overwrite)
    sought = [Sought(path, path) for path in paths] if track else people_in_pictures(paths, network.pixel_mean.device)
    seen_by = dict(zip(paths, cameras, strict=True))
    images, cameras = [one.image for one in sought], [seen_by[str(one.picture)] for one in sought]
    results = known.search(images, top, camera=cameras, track=track, false_accepts=false_accepts, progress=True)
    shown = slice(len(paths) // 2, len(paths) // 2 + 1) if track else slice(None)
    sought, queries = sought[shown], [str(one.picture) for one in sought[shown]]
    tiles = [query_tile(one.image, one.picture, own) for one, own in zip(sought, cameras[shown], strict=True)]
    write_results(output, known, tiles, results, heat_maps=heat_maps, overwrite=overwrite)
    if as_json:
        found = [one.about() | {"matches": [m._asdict() for m in ms]} for one, ms in zip(sought, results, strict=True)]
        print(json.dumps({"queries": found}, indent=2))
    else:
        rows = [
            (path, rank, m.name, m.camera or "", f"{m.distance:.4f}", _cutoff(m), "yes" * m.accepted, m.source or "")
            for path, matches in zip(queries, results, strict=True)
            for rank, m in enumerate(matches, 1)
        ]
        print_table(("Query", "Rank", "Name", "Camera", "Distance", "Cut-off", "Accepted", "File"), rows)
    print(f"The ranked crops are in {output}", file=sys.stderr)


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
