"""Names, and what they stand for. Listing them imports no torch."""

import difflib
import os
import re
from pathlib import Path

from reid_zoo.files import StrPath, packaged, user_zoo
from reid_zoo.storage.layout import HUB_PREFIX, checkpoints_in

DEFAULT_MODEL = "dinov2-mixed"
DEFAULT_DETECTOR = "detector"
READY_MADE = ("lomo", "mcm", "sdalf")  # hand-crafted, with no weights of their own
NAME = re.compile(r"\w[\w.-]*")


def recipes() -> dict[str, Path]:
    return {file.stem: file for file in packaged("configs").glob("*.yaml")}


def recipe_file(name: str) -> Path:
    if name not in recipes():
        raise unknown(name, "recipe", sorted(recipes()))
    return recipes()[name]


def checkpoints() -> dict[str, Path]:
    """Checkpoint folders by name. The user's own come before the shipped ones."""
    return checkpoints_in(packaged("checkpoints")) | checkpoints_in(user_zoo())


def list_models(pretrained: bool = False) -> list[str]:
    """The names of all models and recipes; with `pretrained`, only of those that are ready to use."""
    return sorted({*checkpoints(), *READY_MADE, *(() if pretrained else recipes())})


def hub_address(model: StrPath) -> str | None:
    """Where $REID_ZOO_HUB would keep a model of this name. Paths are never sent there."""
    namespace = os.environ.get("REID_ZOO_HUB")
    named = isinstance(model, str) and NAME.fullmatch(model) and not model.endswith(".ckpt")
    return f"{HUB_PREFIX}{namespace}/{model}" if namespace and named else None


def unknown(name: str, kind: str, names: list[str]) -> FileNotFoundError:
    guess = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, names, n=1))
    return FileNotFoundError(f"There is no {kind} called {name!r}.{guess} The zoo has: {', '.join(names)}.")
