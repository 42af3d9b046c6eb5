"""Checkpoint folders (`model.safetensors`, `config.json`, `README.md`) and Lightning's `.ckpt` files."""

import hashlib
import json
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from reid_zoo.files import StrPath, atomic
from reid_zoo.models.base import ReIDModel
from reid_zoo.models.config import LIGHTNING_KEY, build, checked_config, config_of, load_weights, record_in
from reid_zoo.zoo.card import model_card
from reid_zoo.zoo.catalogue import CARD, CONFIG, WEIGHTS
from reid_zoo.zoo.storage import restored, stored


def save(model: ReIDModel, folder: StrPath, *, half: bool = False, overwrite: bool = False) -> Path:
    folder = Path(folder).expanduser()
    if overwrite and folder.exists():
        _refuse_other_files(folder)
    weights = safetensors.torch.save(stored(model.state_dict(), half))
    config = config_of(model) | {"sha256": hashlib.sha256(weights).hexdigest()}
    with atomic(folder, overwrite=overwrite) as draft:
        draft.mkdir()
        (draft / WEIGHTS).write_bytes(weights)
        (draft / CONFIG).write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
        (draft / CARD).write_text(model_card(model), encoding="utf-8")
    return folder


def read_config(folder: Path) -> dict[str, Any]:
    for name in (CONFIG, WEIGHTS):
        if not (folder / name).is_file():
            raise FileNotFoundError(f"{folder} is not a checkpoint folder: it has no {name}.")
    try:
        config = json.loads((folder / CONFIG).read_bytes())
    except ValueError as error:
        raise ValueError(f"{folder / CONFIG} is not JSON: {error}") from error
    return checked_config(config, folder / CONFIG)


def read_folder(folder: Path) -> ReIDModel:
    config, weights = read_config(folder), (folder / WEIGHTS).read_bytes()
    if hashlib.sha256(weights).hexdigest() != config.get("sha256"):
        raise ValueError(f"{folder / WEIGHTS} fails the checksum in {CONFIG}: it is damaged, or another model's.")
    try:
        tensors = safetensors.torch.load(weights)
    except safetensors.SafetensorError as error:
        raise ValueError(f"{folder / WEIGHTS} is not a safetensors file: {error}") from error
    return _built(config, restored(tensors), folder)


def read_lightning(file: Path) -> ReIDModel:
    state = lightning_state(file)
    weights = {k.removeprefix("model."): t for k, t in state["state_dict"].items() if k.startswith("model.")}
    return _built(state[LIGHTNING_KEY], weights, file)


def lightning_state(file: Path) -> dict[str, Any]:
    """The contents of a `.ckpt` of this zoo. No pickled code is run."""
    try:
        state = torch.load(file, map_location="cpu", weights_only=True, mmap=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, ValueError, LookupError) as error:
        raise ValueError(f"{file} is not a Lightning checkpoint (.ckpt), or it is damaged.") from error
    checked_config(state.get(LIGHTNING_KEY) if isinstance(state, dict) else None, file)
    return dict(state)


def _built(config: Mapping[str, Any], weights: Mapping[str, torch.Tensor], source: Path) -> ReIDModel:
    try:
        with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random stream
            model = build(config)
        model.threshold, model.record = config["threshold"], record_in(config)
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"The config of {source} describes no model of this zoo: {error!r}") from error
    load_weights(model, weights, source)
    return model


def _refuse_other_files(folder: Path) -> None:
    if not folder.is_dir() or {entry.name for entry in folder.iterdir()} - {CARD, CONFIG, WEIGHTS}:
        raise FileExistsError(f"{folder} holds more than a checkpoint, so it is not overwritten.")
