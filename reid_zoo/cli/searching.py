"""`reid-zoo search`."""

import json
import sys
from pathlib import Path

from reid_zoo.cli.arguments import image_paths, require_free
from reid_zoo.cli.tables import print_table
from reid_zoo.data.images import EXTENSIONS
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.runtime.hardware import choose_device
from reid_zoo.search.gallery import UNKNOWN, Gallery
from reid_zoo.search.results import write_results
from reid_zoo.zoo.catalogue import DEFAULT_MODEL
from reid_zoo.zoo.loading import load_reid


def search(
    query: str,
    gallery: str,
    top: int,
    track: bool,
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
    if top < 1:
        raise ValueError(f"--top must be at least 1, not {top}.")
    paths, source = image_paths([query], skip_unreadable), Path(gallery).expanduser()
    saved = source.is_file() and source.suffix.lower() not in EXTENSIONS
    if saved and model is None:
        known = Gallery.load(source)
        known.model.to(choose_device(device)).set_precision(precision)
    else:
        network = load_reid(model or DEFAULT_MODEL, device=device, precision=precision)
        network.for_camera(camera)  # a mistyped name fails before the gallery is embedded
        known = Gallery.load(source, network) if saved else _gallery(source, network, skip_unreadable)
    if save_gallery:
        known.save(save_gallery, overwrite=overwrite)
    results = known.search(paths, top, camera=camera, track=track, progress=True)
    queries = [paths[len(paths) // 2]] if track else paths
    write_results(output, known, queries, results, overwrite=overwrite)
    if as_json:
        found = [{"query": q, "matches": [m._asdict() for m in ms]} for q, ms in zip(queries, results, strict=True)]
        print(json.dumps({"queries": found}, indent=2))
    else:
        rows = [
            (path, rank, m.name, f"{m.distance:.4f}", "yes" * m.accepted, m.source or "")
            for path, matches in zip(queries, results, strict=True)
            for rank, m in enumerate(matches, 1)
        ]
        print_table(("Query", "Rank", "Name", "Distance", "Accepted", "File"), rows)
    print(f"The ranked crops are in {output}", file=sys.stderr)


def _gallery(source: Path, model: ReIDModel, skip_unreadable: bool) -> Gallery:
    gallery, paths = Gallery(model), image_paths([str(source)], skip_unreadable)
    gallery.add([_name(Path(path), source, model) for path in paths], paths, progress=True)
    return gallery


def _name(path: Path, root: Path, model: ReIDModel) -> str:
    """The first folder below the root that is no camera's, or else the file's own name."""
    folders = [folder for folder in path.relative_to(root).parts[:-1] if folder not in model.cameras]
    name = folders[0] if folders else path.stem
    return f"{name}/" if name == UNKNOWN else name
