"""The LightningModule that a recipe describes."""

from pathlib import Path

import yaml
from jsonargparse import ArgumentParser

from reid_zoo.training.module import ReIDModule


def module_of(recipe: Path) -> ReIDModule:
    """Before any training. `recipe` names classes to import, so it must be one of the zoo's own."""
    section = yaml.safe_load(recipe.read_text(encoding="utf-8"))["model"]
    section.get("init_args", {}).pop("start_from", None)
    parser = ArgumentParser(exit_on_error=False)
    parser.add_subclass_arguments(ReIDModule, "model")
    module: ReIDModule = parser.instantiate(parser.parse_object({"model": section})).model
    return module
