"""Names, and what they stand for. Listing them imports no torch."""

from __future__ import annotations

import difflib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from reid_zoo.files import StrPath, packaged, user_zoo

if TYPE_CHECKING:
    import torch

    from reid_zoo.models.base import ReIDModel

DEFAULT_MODEL = "dinov2-market1501"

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
    """The names of all models and recipes; with `pretrained`, only of those that have weights."""
    return sorted({*checkpoints(), *(() if pretrained else recipes())})


def load(
    model: StrPath = DEFAULT_MODEL,
    *,
    device: str | torch.device | None = None,
    precision: str | torch.dtype = "float32",
    pretrained: bool = True,
) -> ReIDModel:
    """A model, ready to embed. Nothing is downloaded.

    Args:
        model: A name from `list_models`, a checkpoint folder, or a Lightning `.ckpt`.
        device: By default a CUDA GPU if there is one, else the CPU.
        precision: What `embed` computes in: "float32", "bfloat16" or "float16".
        pretrained: If false, the network of the named recipe with random weights.
    """
    from reid_zoo import hardware
    from reid_zoo.zoo import checkpoint

    target, dtype = hardware.choose_device(device), hardware.choose_dtype(precision)
    if pretrained:
        path = locate(model)
        loaded = checkpoint.read_folder(path) if path.is_dir() else checkpoint.read_lightning(path)
    else:
        from reid_zoo.zoo.recipe import untrained_model  # imports Lightning

        loaded = untrained_model(recipe_file(os.fspath(model)))
    loaded.precision = dtype
    return loaded.to(target).eval()


def locate(model: StrPath) -> Path:
    """Where the weights of a name or a path are. A name of the zoo wins over a folder of that name."""
    if isinstance(model, str) and model in (known := checkpoints()):
        return known[model]
    path = Path(model).expanduser()
    if os.fspath(model) and path.exists():
        return path
    if model in recipes():
        raise FileNotFoundError(
            f"{model} is a recipe with no weights yet. Train it with `reid-zoo fit --config {model}`, then "
            f"`reid-zoo add` the result. Models with weights: {', '.join(list_models(pretrained=True))}."
        )
    raise _unknown(os.fspath(model), "model, checkpoint folder or .ckpt", list_models(pretrained=True))


def _unknown(name: str, kind: str, names: list[str]) -> FileNotFoundError:
    guess = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, names, n=1))
    return FileNotFoundError(f"There is no {kind} called {name!r}.{guess} The zoo has: {', '.join(names)}.")
