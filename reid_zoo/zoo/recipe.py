"""The network that a recipe describes."""

from pathlib import Path

import yaml
from jsonargparse import ArgumentParser

from reid_zoo.models.base import ReIDModel
from reid_zoo.models.module import ReIDModule


def untrained_model(recipe: Path) -> ReIDModel:
    """With random weights. `recipe` names classes to import, so it must be one of the zoo's own."""
    section = yaml.safe_load(recipe.read_text(encoding="utf-8"))["model"]
    section["init_args"].pop("start_from", None)
    parser = ArgumentParser(exit_on_error=False)
    parser.add_subclass_arguments(ReIDModule, "model")
    module: ReIDModule = parser.instantiate(parser.parse_object({"model": section})).model
    return module.model
