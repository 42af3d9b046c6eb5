"""Checks that several commands make of their arguments, before any slow work."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from reid_zoo.files import StrPath, refuse_existing
from reid_zoo.io.batches import as_list, find_unreadable
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.runtime.hardware import choose_device
from reid_zoo.search import gallery_file
from reid_zoo.search.gallery import Gallery, require_built_with
from reid_zoo.zoo.catalogue import DEFAULT_MODEL
from reid_zoo.zoo.loading import load_reid

if TYPE_CHECKING:
    from reid_zoo.site.site import Site


def require_free(output: str, suffix: str, overwrite: bool) -> None:
    if not output.endswith(suffix) or Path(output).expanduser().is_dir():
        raise ValueError(f"The output must be a {suffix} file; got {output}.")
    if not overwrite:
        refuse_existing(Path(output).expanduser())


def stem_for(*names: str | None) -> str:
    """A file name in the working folder, whatever a stranger's checkpoint calls itself."""
    return re.sub(r"[^\w-]", "_", "-".join(filter(None, names)))


def crops_and_cameras(
    sources: list[str], camera: str | None, model: ReIDModel, skip_unreadable: bool
) -> tuple[list[str], list[str | None]]:
    """The images, and for an adapted model the `camera` given or else those that the folders name."""
    model.for_camera(camera)  # a mistyped name fails before anything is embedded
    paths = image_paths(sources, skip_unreadable)
    if camera is not None or not model.cameras:
        return paths, [camera] * len(paths)
    found: dict[str, str | None] = {}
    for source in filter(os.path.isdir, map(os.path.expanduser, sources)):
        below = [path for path in paths if Path(path).is_relative_to(source)]
        found |= zip(below, model.cameras_in(source, below), strict=True)
    cameras = [found.get(path) for path in paths]
    if unknown := cameras.count(None):
        print(f"The camera of {unknown} crops is not known, so they get the whole site's correction.", file=sys.stderr)
    return paths, cameras


def model_and_gallery(
    model: str | None, gallery: StrPath | None, device: str | None, precision: str
) -> tuple[ReIDModel, Gallery | None]:
    """A saved gallery brings its own model, unless one is named."""
    if gallery is not None and model is None:
        known = Gallery.load(gallery)
        known.model.to(choose_device(device)).set_precision(precision)
        return known.model, known
    network = load_reid(model or DEFAULT_MODEL, device=device, precision=precision)
    if gallery is None:
        return network, None
    saved = gallery_file.read(file := Path(gallery).expanduser())
    require_built_with(network, saved, file, f"reid_zoo.load({model!r})")
    return network, Gallery.of(saved, network)


def site_at(folder: StrPath | None, model: str | ReIDModel | None, device: str | None, precision: str) -> Site:
    """One that exists finds its own model, unless one is named."""
    from reid_zoo.site.site import Site

    site = Site(folder, load_reid(model, device=device, precision=precision) if isinstance(model, str) else model)
    if model is None:
        site.model.to(choose_device(device)).set_precision(precision)
    return site


def image_paths(sources: list[str], skip_unreadable: bool) -> list[str]:
    for source in sources:
        if not Path(source).expanduser().exists():
            raise FileNotFoundError(f"There is no image or folder at {source}.")
    paths = [str(path) for source in sources for path in as_list(source)]
    unreadable = find_unreadable(paths) if skip_unreadable else set()
    if unreadable.issuperset(paths):
        raise ValueError(f"None of the images in {', '.join(sources)} can be read.")
    return [path for path in paths if path not in unreadable]
