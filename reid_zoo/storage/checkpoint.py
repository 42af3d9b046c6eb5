"""Checkpoint folders and Lightning's `.ckpt` files. Both hold a versioned JSON config and tensors."""

import hashlib
import json
import pickle
import re
import zipfile
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch

from reid_zoo.files import StrPath, atomic, fingerprint, packaged, refuse_existing, require_format
from reid_zoo.files.formats import checksum
from reid_zoo.files.saving import KEPT, Earlier, contents
from reid_zoo.files.scratch import sweep
from reid_zoo.storage.layout import CARD, CONFIG, FILES, WEIGHTS, checkpoints_in
from reid_zoo.storage.tensors import restored, stored

FORMAT_VERSION = 1
LIGHTNING_KEY = "reid_zoo"
TEXT_MAP = "text_map"
AS_SAVED = "fingerprint"  # in a config: of the rest of it and of the card, by which an edit of either is noticed
WRAP_HINT = "For weights from elsewhere, use `reid_zoo.wrap`: see docs/models.md."


class Checkpoint(NamedTuple):
    config: Mapping[str, Any]
    weights: Mapping[str, torch.Tensor]
    text_map: torch.Tensor | None = None


def write_folder(checkpoint: Checkpoint, card: str, folder: StrPath, *, half: bool, overwrite: bool) -> Path:
    folder = Path(folder).expanduser()
    require_free_folder(folder, overwrite)
    checkpoint = _without_shipped(checkpoint)
    text_map = {} if checkpoint.text_map is None else {TEXT_MAP: checkpoint.text_map}
    weights = safetensors.torch.save(stored({**checkpoint.weights, **text_map}, half))
    config = {**checkpoint.config, "sha256": hashlib.sha256(weights).hexdigest()}
    config[AS_SAVED] = _fingerprint(config, card)
    with atomic(folder, overwrite=overwrite, earlier=_earlier, last=[CONFIG]) as draft:
        draft.mkdir()
        (draft / WEIGHTS).write_bytes(weights)
        (draft / CONFIG).write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
        (draft / CARD).write_text(card, encoding="utf-8")
    return folder


def require_free_folder(folder: Path, overwrite: bool) -> None:
    """Raise if a checkpoint could not be saved there."""
    if not overwrite:
        refuse_existing(folder)
    elif folder.exists():
        _earlier(folder)


def read(path: Path) -> Checkpoint:
    """A checkpoint folder or a `.ckpt`."""
    if path.is_dir():
        return _read_folder(path)
    state = lightning_state(path)
    weights = {k.removeprefix("model."): t for k, t in state["state_dict"].items() if k.startswith("model.")}
    return Checkpoint(state[LIGHTNING_KEY], weights)


def read_config(folder: Path) -> dict[str, Any]:
    if not (folder / CONFIG).exists():
        sweep(folder)  # which brings back a checkpoint whose replacement was killed halfway
    for name in (CONFIG, WEIGHTS):
        if not (folder / name).is_file():
            raise FileNotFoundError(f"{folder} is not a checkpoint folder: it has no {name}.")
    try:
        config = json.loads((folder / CONFIG).read_bytes())
    except ValueError as error:
        raise ValueError(f"{folder / CONFIG} is not JSON: {error}") from error
    return checked_config(config, folder / CONFIG)


def lightning_state(file: Path) -> dict[str, Any]:
    """The contents of a `.ckpt` of this zoo. No pickled code is run."""
    try:
        with zipfile.ZipFile(file) as archive:
            damaged = archive.testzip()
        state = {} if damaged else torch.load(file, map_location="cpu", weights_only=True, mmap=True)
    except (
        zipfile.BadZipFile,
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        OSError,
        ValueError,
        LookupError,
    ) as error:
        raise ValueError(f"{file} is not a Lightning checkpoint (.ckpt), or it is damaged. {WRAP_HINT}") from error
    if damaged:
        raise ValueError(f"{file} fails its checksum: it is damaged.")
    checked_config(state.get(LIGHTNING_KEY) if isinstance(state, dict) else None, file)
    return dict(state)


def checked_config(config: Any, source: StrPath) -> dict[str, Any]:
    if not isinstance(config, dict) or "format_version" not in config:
        raise ValueError(f"{source} was not saved by reid_zoo: it has no format version. {WRAP_HINT}")
    require_format(source, config["format_version"], FORMAT_VERSION)
    return config


def _read_folder(folder: Path) -> Checkpoint:
    config, weights = read_config(folder), (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(weights).hexdigest() != config.get("sha256"):
        raise ValueError(f"{folder / WEIGHTS} fails the checksum in {CONFIG}: it is damaged, or another model's.")
    try:
        own = restored(safetensors.torch.load(weights))
    except safetensors.SafetensorError as error:
        raise ValueError(f"{folder / WEIGHTS} is not a safetensors file: {error}") from error
    text_map = own.pop(TEXT_MAP, None)
    return Checkpoint(config, _borrowed(config, folder) | own, text_map)


def _without_shipped(checkpoint: Checkpoint) -> Checkpoint:
    """Where the model holds a shipped one unchanged, its name and checksum stand for its weights."""
    config, weights = dict(checkpoint.config), dict(checkpoint.weights)
    held = {part: value for part, value in config["arguments"].items() if isinstance(value, dict)}
    for (part, network), (name, folder) in product(held.items(), checkpoints_in(packaged("checkpoints")).items()):
        if not network.items() <= read_config(folder).items():
            continue
        base = _read_folder(folder)
        copied = {f"{part}.{key}": tensor for key, tensor in base.weights.items()}
        if all(
            key in weights and torch.equal(weights[key].cpu(), t.to(weights[key].dtype)) for key, t in copied.items()
        ):
            weights = {key: tensor for key, tensor in weights.items() if key not in copied}
            config.setdefault("builds_on", {})[part] = {"name": name, "sha256": base.config["sha256"]}
    return Checkpoint(config, weights, checkpoint.text_map)


def _borrowed(config: Mapping[str, Any], folder: Path) -> dict[str, torch.Tensor]:
    weights: dict[str, torch.Tensor] = {}
    for part, base in config.get("builds_on", {}).items():
        source = checkpoints_in(packaged("checkpoints")).get(base.get("name"))
        if source is None or read_config(source)["sha256"] != base.get("sha256"):
            raise ValueError(f"{folder} builds on weights ({base.get('name')}) that this release of reid_zoo lacks.")
        weights |= {f"{part}.{key}": tensor for key, tensor in _read_folder(source).weights.items()}
    return weights


def _earlier(folder: Path) -> Earlier:
    """A checkpoint's config is its record. Files that it cannot vouch for are kept."""
    if not folder.is_dir():
        raise FileExistsError(f"{folder} is not a folder, so it is not overwritten.")
    names = sorted(name for name in contents(folder) if not re.fullmatch(rf"{KEPT}(-\d+)?", name))
    if not names:
        return Earlier()
    if others := [n for n in names if n not in FILES or (folder / n).is_symlink() or not (folder / n).is_file()]:
        raise FileExistsError(f"{folder} holds more than a checkpoint, such as {others[0]}, so it is not overwritten.")
    try:
        config = checked_config(json.loads((folder / CONFIG).read_bytes()), folder)
    except (ValueError, FileNotFoundError) as error:
        raise FileExistsError(
            f"{folder} has no {CONFIG} that this reid_zoo can read, so its files are not overwritten. Move them, or "
            "choose another folder."
        ) from error
    card = (folder / CARD).read_text(encoding="utf-8", errors="replace") if CARD in names else ""
    unchanged = [CONFIG, CARD] if config.get(AS_SAVED) == _fingerprint(config, card) else []
    if WEIGHTS in names and checksum(folder / WEIGHTS) == config.get("sha256"):
        unchanged.append(WEIGHTS)
    return Earlier([name for name in names if name in unchanged], [name for name in names if name not in unchanged])


def _fingerprint(config: Mapping[str, Any], card: str) -> str:
    return fingerprint(json.dumps([{key: config[key] for key in config if key != AS_SAVED}, card]).encode())
