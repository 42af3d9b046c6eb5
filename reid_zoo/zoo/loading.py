"""Models by name, path or address."""

import difflib
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch

from reid_zoo.files import StrPath
from reid_zoo.networks.architectures import architecture
from reid_zoo.networks.base import ZooModel
from reid_zoo.networks.config import identity_of, restore
from reid_zoo.networks.reid import ReIDModel
from reid_zoo.runtime.hardware import choose_device
from reid_zoo.storage import checkpoint
from reid_zoo.storage.layout import HUB_PREFIX
from reid_zoo.storage.record import Record
from reid_zoo.zoo.catalogue import (
    DEFAULT_MODEL,
    READY_MADE,
    checkpoints,
    hub_address,
    list_models,
    recipe_file,
    recipes,
    unknown,
)

Device = str | torch.device | None


def load(
    model: StrPath = DEFAULT_MODEL,
    *,
    device: Device = None,
    precision: str | torch.dtype = "auto",
    pretrained: bool = True,
) -> Any:
    """A `ReIDModel`, ready to embed; or a pose model or a detector. Only "hf://" and $REID_ZOO_HUB lead to a download.

    Args:
        model: A name from `list_models`, a checkpoint folder, a Lightning `.ckpt`, or "hf://org/repo[@revision]".
        device: By default a CUDA GPU if there is one, else the CPU.
        precision: What `embed` computes in: "float32", "bfloat16", "float16" or "int8". "auto" is int8 where the
            processor and the backbone allow it, and otherwise float32.
        pretrained: If false, the network of the named recipe with random weights.
    """
    target = choose_device(device)
    if model in READY_MADE and model not in checkpoints():
        loaded = architecture(os.fspath(model)).ready_made(partial(load, device="cpu"))
        loaded.record.name = model
    elif pretrained:
        path = locate(model)
        loaded = restore(checkpoint.read(path), path)
    else:
        from reid_zoo.zoo.recipe import module_of  # imports Lightning

        loaded = module_of(recipe_file(os.fspath(model))).model
    loaded.to(target).set_precision(precision)
    return loaded.eval()


def load_reid(model: StrPath, *, device: Device = None, precision: str | torch.dtype = "auto") -> ReIDModel:
    """As `load`, where embeddings are wanted."""
    found: ReIDModel = load(model, device=device, precision=precision).embedder()
    return found


def reid_model(model: ZooModel | StrPath | None) -> ReIDModel:
    """A model as it is, or by its name, or the default."""
    found: ReIDModel = model.embedder() if isinstance(model, ZooModel) else load_reid(model or DEFAULT_MODEL)
    return found


def locate(model: StrPath) -> Path:
    """Where the weights of a name or a path are. A name of the zoo wins over a folder of that name."""
    if isinstance(model, str) and model in (known := checkpoints()):
        return known[model]
    if os.fspath(model).startswith(HUB_PREFIX):
        from reid_zoo.storage.hub import download  # the Hub's client is slow to import

        return download(os.fspath(model))
    path = Path(model).expanduser()
    if os.fspath(model) and path.exists():
        return path
    if address := hub_address(model):
        with suppress(FileNotFoundError):
            return _named_truly(locate(address), os.fspath(model))
    if model in recipes():
        from reid_zoo.zoo.recipe import how_to_train  # imports Lightning

        raise FileNotFoundError(how_to_train(os.fspath(model)))
    raise unknown(os.fspath(model), "model, checkpoint folder or .ckpt", list_models(pretrained=True))


def model_with(identity: str, name: str) -> ReIDModel | None:
    """The model of the zoo with this `identity_of`. It was once called `name`, so similar names are tried first."""
    for candidate in difflib.get_close_matches(name, list_models(pretrained=True), n=sys.maxsize, cutoff=0):
        with suppress(ValueError, OSError):  # a damaged checkpoint must not hide the others
            if identity_of(model := load_reid(candidate)) == identity:
                return model
    return None


def require_true_name(name: str, record: Record) -> None:
    from reid_zoo.data.benchmarks import BENCHMARKS  # imports Lightning

    record.require_true_name(name, BENCHMARKS)


def _named_truly(folder: Path, name: str) -> Path:
    """A recipe's name states the training data, whoever has uploaded weights under it."""
    if name in recipes():
        require_true_name(name, Record.in_config(checkpoint.read_config(folder)))
    return folder
