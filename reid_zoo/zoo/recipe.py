"""The LightningModule that a recipe describes."""

from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentParser
from lightning.pytorch import LightningModule


def module_of(recipe: Path) -> Any:
    """Before any training. `recipe` names classes to import, so it must be one of the zoo's own."""
    section = yaml.safe_load(recipe.read_text(encoding="utf-8"))["model"]
    section.get("init_args", {}).pop("start_from", None)
    parser = ArgumentParser(exit_on_error=False)
    parser.add_subclass_arguments(LightningModule, "model")
    try:
        return parser.instantiate(parser.parse_object({"model": section})).model
    except ValueError as error:
        cause: BaseException = error
        while cause.__cause__ is not None:  # the parser buries it in a report, as of a model that has no weights yet
            cause = cause.__cause__
        raise cause from None
