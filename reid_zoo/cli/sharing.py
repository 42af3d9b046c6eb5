"""`reid-zoo push`, `download` and `export`."""

import sys
from typing import Any

from reid_zoo.cli.adding import add
from reid_zoo.cli.arguments import require_free, stem_for
from reid_zoo.storage import checkpoint, hub
from reid_zoo.storage.layout import HUB_PREFIX
from reid_zoo.zoo.catalogue import hub_address
from reid_zoo.zoo.loading import load


def push(model: str, repository: str | None, public: bool, overwrite: bool) -> None:
    loaded = load(model, device="cpu")
    repository = repository or hub_address(loaded.record.name or "")
    if repository is None:
        raise ValueError("Name the repository, as org/name, or set REID_ZOO_HUB to the org.")
    print(loaded.push_to_hub(repository, private=not public, overwrite=overwrite))


def download(source: str, name: str | None, overwrite: bool) -> None:
    address = hub_address(source) or HUB_PREFIX + source.removeprefix(HUB_PREFIX)
    folder = hub.download(address)
    try:
        checkpoint.read(folder)
    except ValueError, FileNotFoundError:  # the cache may hold a damaged copy
        folder = hub.download(address, afresh=True)
    add(str(folder), name or address.partition("@")[0].rpartition("/")[2], overwrite)


def export(
    model: str,
    output: str | None,
    camera: str | None,
    precision: Any,
    target: Any,
    check_on: str | None,
    overwrite: bool,
) -> None:
    from reid_zoo.deploy.export import export

    loaded = load(model, device="cpu")
    output = output or stem_for(loaded.title, camera, target, precision.removeprefix("float32")) + ".onnx"
    require_free(output, ".onnx", overwrite)
    cosine = export(
        loaded, output, camera=camera, precision=precision, target=target, check_on=check_on, overwrite=overwrite
    )
    print(f"Saved {output}. In onnxruntime its lowest cosine with PyTorch is {cosine:.6f}.", file=sys.stderr)
