"""A model as a versioned JSON object plus tensors: what checkpoint folders and Lightning's `.ckpt` files both hold."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import torch

from reid_zoo.files import StrPath
from reid_zoo.models.architectures import architecture
from reid_zoo.models.base import ReIDModel
from reid_zoo.models.record import Record

FORMAT_VERSION = 1
LIGHTNING_KEY = "reid_zoo"


def network_of(model: ReIDModel) -> dict[str, Any]:
    """What `build` needs. A model that holds another keeps this among its arguments."""
    return {"architecture": model.architecture, "arguments": model.arguments(), "preprocessing": model.preprocessing}


def config_of(model: ReIDModel) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, **network_of(model), "threshold": model.threshold, **asdict(model.record)}


def build(network: Mapping[str, Any]) -> ReIDModel:
    """With random weights."""
    model: ReIDModel = architecture(network["architecture"])(**network["arguments"], **network["preprocessing"])
    return model


def identity_of(model: ReIDModel) -> str:
    """A hash that is equal for models that embed alike, whatever their name, threshold or device."""
    digest = hashlib.sha256(json.dumps(network_of(model), sort_keys=True).encode())
    for _, tensor in sorted(model.state_dict().items()):
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()


def checked_config(config: Any, source: StrPath) -> dict[str, Any]:
    if not isinstance(config, dict) or "format_version" not in config:
        raise ValueError(f"{source} was not saved by reid_zoo: it has no format version.")
    if (version := config["format_version"]) != FORMAT_VERSION:
        raise ValueError(f"{source} has format version {version}; this reid_zoo reads {FORMAT_VERSION}. Upgrade it.")
    return config


def record_in(config: Mapping[str, Any]) -> Record:
    return Record(**{field.name: config[field.name] for field in fields(Record) if field.name in config})


def require_same_network(model: ReIDModel, config: Mapping[str, Any], source: StrPath) -> None:
    for part, wanted in network_of(model).items():
        if config[part] != wanted:
            raise ValueError(f"{source} has the {part} {config[part]}, but the recipe has {wanted}.")


def take_weights(model: ReIDModel, start: ReIDModel, source: StrPath) -> None:
    require_same_network(model, network_of(start), source)
    model.load_state_dict(start.state_dict())


def load_weights(model: ReIDModel, weights: Mapping[str, torch.Tensor], source: StrPath) -> None:
    """Load strictly: every tensor of the model, in its shape, and no other."""
    wanted, given = ({(name, t.shape) for name, t in tensors.items()} for tensors in (model.state_dict(), weights))
    misfits = sorted({name for name, _ in wanted ^ given})
    if misfits:
        raise ValueError(
            f"The weights of {source} do not fit the model in {len(misfits)} places, such as {misfits[0]}."
        )
    model.load_state_dict(weights)
