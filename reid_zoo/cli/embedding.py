"""`reid-zoo embed` and `reid-zoo compare`."""

import json
import sys
from pathlib import Path

from reid_zoo.data.images import as_list, find_unreadable
from reid_zoo.files import refuse_existing
from reid_zoo.zoo.catalogue import load
from reid_zoo.zoo.embeddings import save_embeddings


def embed(
    images: list[str],
    output: str,
    overwrite: bool,
    model: str,
    device: str | None,
    precision: str,
    skip_unreadable: bool,
) -> None:
    if not output.endswith(".npz") or Path(output).is_dir():
        raise ValueError(f"The output must be a file that ends in .npz; got {output}.")
    if not overwrite:
        refuse_existing(Path(output).expanduser())
    paths = _paths(images, skip_unreadable)
    embeddings = load(model, device=device, precision=precision).embed(paths, progress=True)
    save_embeddings(output, paths, embeddings, overwrite=overwrite)
    print(f"Saved {len(paths)} embeddings of {embeddings.shape[1]} numbers in {output}", file=sys.stderr)


def compare(
    first: str, second: str, as_json: bool, model: str, device: str | None, precision: str, skip_unreadable: bool
) -> None:
    tracks = [_paths([source], skip_unreadable) for source in (first, second)]
    network = load(model, device=device, precision=precision)
    distance = network.distance(*network.embed_tracks(tracks).split(1)).item()
    same = None if network.threshold is None else distance < network.threshold
    if as_json:
        print(json.dumps({"distance": distance, "threshold": network.threshold, "same_person": same}))
    elif same is None:
        print(f"distance {distance:.4f} (smaller is closer; this model has no threshold)")
    else:
        print(f"distance {distance:.4f}, threshold {network.threshold:.4f}: {'a match' if same else 'no match'}")


def _paths(sources: list[str], skip_unreadable: bool) -> list[str]:
    for source in sources:
        if not Path(source).expanduser().exists():
            raise FileNotFoundError(f"There is no image or folder at {source}.")
    paths = [str(path) for source in sources for path in as_list(source)]
    unreadable = find_unreadable(paths) if skip_unreadable else set()
    if unreadable.issuperset(paths):
        raise ValueError(f"None of the images in {', '.join(sources)} can be read.")
    return [path for path in paths if path not in unreadable]
