"""From configs and tensors back to models."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import torch

from reid_zoo.files import StrPath
from reid_zoo.networks.architectures import architecture
from reid_zoo.networks.base import ZooModel, network_of
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.storage.checkpoint import Checkpoint
from reid_zoo.storage.record import Record


def build(network: Mapping[str, Any]) -> ZooModel:
    """The model that a config describes, with random weights."""
    model: ZooModel = architecture(network["architecture"])(**network["arguments"], **network["preprocessing"])
    return model


def held(model: ReIDModel | Mapping[str, Any]) -> ReIDModel:
    """A model inside another, which is given either as it is or by its config."""
    found: ReIDModel = model if isinstance(model, ReIDModel) else build(model).embedder()
    return found


def restore(checkpoint: Checkpoint, source: StrPath) -> ZooModel:
    """Strictly: every tensor of the model, in its shape, and no other."""
    config, weights, text_map = checkpoint
    try:
        with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random stream
            model = build(config)
        model.threshold, model.record = config["threshold"], Record.in_config(config)
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"The config of {source} describes no model of this zoo. {_cause(error)}") from error
    wanted, given = ({(name, t.shape) for name, t in tensors.items()} for tensors in (model.state_dict(), weights))
    if misfits := sorted({name for name, _ in wanted ^ given}):
        raise ValueError(
            f"The weights of {source} do not fit the model in {len(misfits)} places, such as {misfits[0]}."
        )
    model.load_state_dict(weights)
    model.text_map = None if text_map is None else text_map.float()
    return model


def _cause(error: Exception) -> str:
    return f"It lacks {error}." if isinstance(error, KeyError) else str(error)


def identity_of(model: ZooModel) -> str:
    """A hash that is equal for models that embed alike, whatever their name, threshold or device."""
    digest = hashlib.sha256(json.dumps(network_of(model), sort_keys=True).encode())
    for _, tensor in sorted(model.state_dict().items()):
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def require_same_network(model: ZooModel, config: Mapping[str, Any], source: StrPath) -> None:
    for part, wanted in network_of(model).items():
        if config[part] != wanted:
            raise ValueError(f"{source} has the {part} {config[part]}, but the recipe has {wanted}.")


def take_weights(model: ZooModel, start: ZooModel, source: StrPath) -> None:
    require_same_network(model, network_of(start), source)
    model.load_state_dict(start.state_dict())
