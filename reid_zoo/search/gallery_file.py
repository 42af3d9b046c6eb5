"""A gallery as one safetensors file. It holds embeddings, names and the sources' paths, but no picture."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch

from reid_zoo.files import StrPath, atomic, require_format

FORMAT_VERSION = 1


class Entry(NamedTuple):
    name: str
    source: str | None = None  # its file, if it came from one; of a track, the middle frame
    camera: str | None = None
    frames: Sequence[str | None] | None = None  # of a track, each frame's file
    coherence: float = 1.0  # of a track's frames


class Saved(NamedTuple):
    identity: str  # of the model
    model_name: str
    entries: list[Entry]
    blocks: list[torch.Tensor]
    tracker: dict[str, Any] | None = None  # what else a saved `Tracker` knows


COLUMNS = ("names", "sources", "cameras", "frames", "coherences")  # the file has a list for each field of `Entry`


def write(saved: Saved, file: StrPath, overwrite: bool) -> Path:
    if (file := Path(file).expanduser()).is_dir():
        raise IsADirectoryError(f"{file} is a folder. A gallery is one file.")
    columns = {column: [entry[number] for entry in saved.entries] for number, column in enumerate(COLUMNS)}
    tensors = {f"block{number}": block for number, block in enumerate(saved.blocks)}
    tensors["entries"] = torch.frombuffer(
        bytearray(json.dumps(columns | {"tracker": saved.tracker}).encode()), dtype=torch.uint8
    )
    about = {"gallery_format": str(FORMAT_VERSION), "model": saved.identity, "model_name": saved.model_name}
    with atomic(file, overwrite=overwrite, private=True) as draft:
        safetensors.torch.save_file(tensors, draft, about | {"sha256": _checksum(tensors)})
    return file


def read(file: Path) -> Saved:
    if not file.is_file():
        raise FileNotFoundError(f"There is no gallery file at {file}.")
    try:
        with safetensors.safe_open(file, "pt") as opened:
            about = opened.metadata() or {}
            version = int(about["gallery_format"])
            if version <= FORMAT_VERSION:
                saved = _contents(about, {name: opened.get_tensor(name) for name in opened.keys()})  # noqa: SIM118
    except (safetensors.SafetensorError, LookupError, ValueError, TypeError) as error:
        raise ValueError(f"{file} is not a gallery of reid_zoo, or it is damaged: {error}") from error
    require_format(file, version, FORMAT_VERSION)
    return saved


def _contents(about: dict[str, str], tensors: dict[str, torch.Tensor]) -> Saved:
    if "sha256" in about and about["sha256"] != _checksum(tensors):
        raise ValueError("it fails its checksum.")
    columns = json.loads(tensors["entries"].numpy().tobytes())
    entries = [Entry(*row) for row in zip(*(columns[c] for c in COLUMNS if c in columns), strict=True)]
    blocks = [tensors[f"block{number}"] for number in range(len(tensors) - 1)]
    if len(entries) != sum(map(len, blocks)):
        raise ValueError("names and embeddings differ in number.")
    if not all(torch.linalg.vector_norm(block, dim=1).all() for block in blocks):  # the first files had no checksum
        raise ValueError("an embedding is all zeros.")
    return Saved(about["model"], about["model_name"], entries, blocks, columns.get("tracker"))


def _checksum(tensors: dict[str, torch.Tensor]) -> str:
    digest = hashlib.sha256()
    for _, tensor in sorted(tensors.items()):
        digest.update(tensor.numpy().data)
    return digest.hexdigest()
