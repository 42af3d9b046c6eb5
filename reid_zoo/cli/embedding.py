"""`reid-zoo embed` and `reid-zoo compare`."""

import json
import sys

from reid_zoo.cli.arguments import image_paths, require_free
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
    paths = image_paths(images, skip_unreadable)
    network = load_reid(model, device=device, precision=precision)
    embeddings = network.embed(paths, camera=camera or network.cameras_in(paths), progress=True)
    save_embeddings(output, paths, embeddings, overwrite=overwrite)
    print(f"Saved {len(paths)} embeddings of {embeddings.shape[1]} numbers in {output}", file=sys.stderr)


def compare(
    first: str, second: str, as_json: bool, model: str, device: str | None, precision: str, skip_unreadable: bool
) -> None:
    tracks = [image_paths([source], skip_unreadable) for source in (first, second)]
    network = load_reid(model, device=device, precision=precision)
    cameras = network.cameras_in([track[0] for track in tracks])
    distance = network.distance(*network.embed_tracks(tracks, camera=cameras).split(1)).item()
    same = None if network.threshold is None else distance < network.threshold
    if as_json:
        print(json.dumps({"distance": distance, "threshold": network.threshold, "same_person": same}))
    elif same is None:
        print(f"distance {distance:.4f} (smaller is closer; this model has no threshold)")
    else:
        print(f"distance {distance:.4f}, threshold {network.threshold:.4f}: {'a match' if same else 'no match'}")
