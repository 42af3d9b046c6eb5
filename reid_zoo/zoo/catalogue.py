"""Names, and what they stand for. Listing them imports no torch."""

from __future__ import annotations

import difflib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from reid_zoo.files import StrPath, packaged, user_zoo

if TYPE_CHECKING:
    import torch

    from reid_zoo.models.base import ReIDModel

DEFAULT_MODEL = "dinov2-market1501"
READY_MADE = ("lomo", "mcm", "sdalf")  # hand-crafted, with no weights of their own
HUB_PREFIX = "hf://"

WEIGHTS = "model.safetensors"
CONFIG = "config.json"
CARD = "README.md"
NAME = re.compile(r"\w[\w.-]*")


def recipes() -> dict[str, Path]:
    return {file.stem: file for file in packaged("configs").glob("*.yaml")}


def recipe_file(name: str) -> Path:
    if name not in recipes():
        raise _unknown(name, "recipe", sorted(recipes()))
    return recipes()[name]


def checkpoints() -> dict[str, Path]:
    """Checkpoint folders by name. The user's own come before the shipped ones."""
    configs = (config for zoo in (packaged("checkpoints"), user_zoo()) for config in zoo.glob(f"[!.]*/{CONFIG}"))
    return {config.parent.name: config.parent for config in configs}


def list_models(pretrained: bool = False) -> list[str]:
    """The names of all models and recipes; with `pretrained`, only of those that are ready to use."""
    return sorted({*checkpoints(), *READY_MADE, *(() if pretrained else recipes())})


def load(
    model: StrPath = DEFAULT_MODEL,
    *,
    device: str | torch.device | None = None,
    precision: str | torch.dtype = "auto",
    pretrained: bool = True,
) -> ReIDModel:
    """A model, ready to embed. Only "hf://" addresses and $REID_ZOO_HUB lead to a download.

    Args:
        model: A name from `list_models`, a checkpoint folder, a Lightning `.ckpt`, or "hf://org/repo[@revision]".
        device: By default a CUDA GPU if there is one, else the CPU.
        precision: What `embed` computes in: "float32", "bfloat16", "float16" or "int8". "auto" is int8 where the
            processor and the backbone allow it, and otherwise float32.
        pretrained: If false, the network of the named recipe with random weights.
    """
    from reid_zoo import hardware
    from reid_zoo.zoo import checkpoint

    target = hardware.choose_device(device)
    if model in READY_MADE and model not in checkpoints():
        from reid_zoo.models.handcrafted.ready import ready_made

        loaded = ready_made(os.fspath(model))
    elif pretrained:
        path = locate(model)
        loaded = checkpoint.read_folder(path) if path.is_dir() else checkpoint.read_lightning(path)
    else:
        from reid_zoo.zoo.recipe import module_of  # imports Lightning

        loaded = module_of(recipe_file(os.fspath(model))).model
    loaded.to(target).set_precision(precision)
    return loaded.eval()


def locate(model: StrPath) -> Path:
    """Where the weights of a name or a path are. A name of the zoo wins over a folder of that name."""
    if isinstance(model, str) and model in (known := checkpoints()):
        return known[model]
    if os.fspath(model).startswith(HUB_PREFIX):
        from reid_zoo.zoo.hub import download

        return download(os.fspath(model))
    path = Path(model).expanduser()
    if os.fspath(model) and path.exists():
        return path
    if address := hub_address(model):
        with suppress(FileNotFoundError):
            return _named_truly(locate(address), os.fspath(model))
    if model in recipes():
        ready = list_models(pretrained=True)
        kin = [name for name in ready if name.split("-")[0] == os.fspath(model).split("-")[0]]
        raise FileNotFoundError(
            f"{model} is a recipe with no weights yet. Train it with `reid-zoo fit --config {model}`, then "
            f"`reid-zoo add` the result. Ready to use: {', '.join(kin or ready)}."
        )
    raise _unknown(os.fspath(model), "model, checkpoint folder or .ckpt", list_models(pretrained=True))


def hub_address(model: StrPath) -> str | None:
    """Where $REID_ZOO_HUB would keep a model of this name. Paths are never sent there."""
    namespace = os.environ.get("REID_ZOO_HUB")
    named = isinstance(model, str) and NAME.fullmatch(model) and not model.endswith(".ckpt")
    return f"{HUB_PREFIX}{namespace}/{model}" if namespace and named else None


def _named_truly(folder: Path, name: str) -> Path:
    """A recipe's name states the training data, whoever has uploaded weights under it."""
    from reid_zoo.zoo.checkpoint import read_config

    data = [entry["name"] for entry in read_config(folder).get("trained_on", [])][-1:]
    if name in recipes() and "-" in name and not any(name.endswith(f"-{last}") for last in data):
        raise ValueError(f"The Hub's {name} was trained on {''.join(data) or 'no recorded data'}, unlike its name.")
    return folder


def _unknown(name: str, kind: str, names: list[str]) -> FileNotFoundError:
    guess = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, names, n=1))
    return FileNotFoundError(f"There is no {kind} called {name!r}.{guess} The zoo has: {', '.join(names)}.")
