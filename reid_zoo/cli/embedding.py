"""`reid-zoo embed` and `reid-zoo compare`."""

import json
import sys

from reid_zoo.cli.arguments import crops_and_cameras, require_free
from reid_zoo.search.gallery import Gallery
from reid_zoo.storage.embeddings import save_embeddings
from reid_zoo.zoo.loading import load_reid


def embed(
    images: list[str],
    output: str,
    overwrite: bool,
    camera: str | None,
    model: str,
    device: str | None,
    precision: str,
    skip_unreadable: bool,
) -> None:
    require_free(output, ".npz", overwrite)
    network = load_reid(model, device=device, precision=precision)
    paths, cameras = crops_and_cameras(images, camera, network, skip_unreadable)
    embeddings = network.embed(paths, camera=cameras, progress=True)
    save_embeddings(output, paths, embeddings, overwrite=overwrite)
    print(f"Saved {len(paths)} embeddings of {embeddings.shape[1]} numbers in {output}", file=sys.stderr)


def compare(
    first: str,
    second: str,
    cameras: list[str] | None,
    false_accepts: float,
    as_json: bool,
    model: str,
    device: str | None,
    precision: str,
    skip_unreadable: bool,
) -> None:
    network = load_reid(model, device=device, precision=precision)
    sides = zip((first, second), cameras or (None, None), strict=True)
    (paths, seen_by), known = (crops_and_cameras([side], camera, network, skip_unreadable) for side, camera in sides)
    gallery = Gallery(network)
    gallery.add("second", known[0], camera=known[1], track=True)
    [[match]] = gallery.search(paths, camera=seen_by, track=True, false_accepts=false_accepts)
    if as_json:
        same = None if match.cutoff is None else match.accepted
        print(json.dumps({"distance": match.distance, "threshold": match.cutoff, "same_person": same}))
    elif match.cutoff is None:
        print(f"distance {match.distance:.4f} (smaller is closer; this model has no threshold)")
    elif not match.cutoff:
        print(f"distance {match.distance:.4f}: no match, as one of them shows nobody")
    else:
        print(
            f"distance {match.distance:.4f}, cut-off {match.cutoff:.4f}: {'a match' if match.accepted else 'no match'}"
        )
